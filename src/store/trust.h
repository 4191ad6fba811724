/* What the user has agreed to in each project: trust/PROJECT in the data directory. */
#pragma once

#include "store/store.h"

typedef struct {
    char *digest;    /* NULL where nothing is trusted */
    GStrv sentences; /* what the user was shown, to compare with later */
} AjTrust;

/* A damaged record is an error. */
gboolean aj_trust_load(const AjStore *store, const char *project, AjTrust *trust, GError **error);

/* A NULL digest removes the record. */
gboolean aj_trust_save(const AjStore *store, const char *project, const AjTrust *trust,
                       GError **error);

void aj_trust_clear(AjTrust *trust);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjTrust, aj_trust_clear)
