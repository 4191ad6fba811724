/* The [services] rules on the SSH agent: "ssh-agent [PURPOSE [FINGERPRINT]]". */
#pragma once

#include "policy/policy.h"

#define AJ_SIGNING_SERVICE "ssh-agent"

typedef enum {
    AJ_PURPOSE_LOGIN,
    AJ_PURPOSE_COMMIT,
    AJ_PURPOSE_OTHER,
    AJ_PURPOSE_COUNT,
} AjPurpose;

/* Whether a subject under [services], in any spelling, is about the SSH agent. */
gboolean aj_signing_is_subject(const char *text);

/* Returns the canonical subject, or NULL with an error. */
char *aj_signing_read_subject(const char *text, GError **error);
char *aj_signing_make_subject(AjPurpose purpose, const char *fingerprint);

/* What a rule allows, as the rest of a sentence that starts with "the jail". */
char *aj_signing_describe(const AjRule *rule);

/* Returns a rule that allows or asks, which turns the service on. NULL if there is none. */
const AjRule *aj_signing_find_grant(const AjPolicy *policy);

/* The most specific rule, or the remembered answer that replaces it. NULL means deny. */
const AjRule *aj_signing_judge(const AjPolicy *policy, const char *subject);
