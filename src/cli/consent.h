/* The user's consent to a project's file, which holds for its exact content. */
#pragma once

#include "policy/policy.h"
#include "store/store.h"

typedef enum {
    AJ_TRUST_REQUIRE, /* an untrusted file is an error */
    AJ_TRUST_OFFER,   /* at a terminal, an untrusted file is shown and asked about */
    AJ_TRUST_REVIEW,  /* for `agentjail trust`: a trusted file is shown too */
    AJ_TRUST_GRANT,   /* the file is shown, and trusted without asking */
} AjTrustMode;

/*
 * Returns the project's files (AjSource) if their exact bytes are trusted. If `written` is not
 * NULL, the project's file must have that content, which a running jail could have changed.
 */
GPtrArray *aj_consent_obtain(const AjStore *store, const AjContext *context, AjTrustMode mode,
                             const GString *written, GError **error);
