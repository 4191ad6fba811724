/* What the user has agreed to in each project: trust/PROJECT in the data directory. */
#pragma once

#include "store/store.h"

typedef struct {
    char *digest;    /* of the version that was used last; NULL if that is to have no file */
    GStrv sentences; /* what that version grants, to compare with later */
    GStrv versions; /* all that are trusted, as aj_trust_covers() reads them; NULL with no record */
} AjTrust;

/* A damaged record is an error. */
gboolean aj_trust_load(const AjStore *store, const char *project, AjTrust *trust, GError **error);

/* Whether the user has ever trusted this version. A NULL digest stands for having no file. */
gboolean aj_trust_covers(const AjTrust *trust, const char *digest);

/* Makes `now` the version used last. Those of `before` stay trusted. */
gboolean aj_trust_save(const AjStore *store, const char *project, const AjTrust *now,
                       const AjTrust *before, GError **error);

gboolean aj_trust_revoke(const AjStore *store, const char *project, GError **error);

void aj_trust_clear(AjTrust *trust);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjTrust, aj_trust_clear)
