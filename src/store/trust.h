/* What the user has agreed to in each project: trust/PROJECT in the data directory. */
#pragma once

#include "store/store.h"

#define AJ_PROJECT_FILE ".agentjail.ini"

typedef struct {
    char *digest;    /* of the version that was used last; NULL if that is to have no file */
    GStrv sentences; /* what that version grants, to compare with later */
    GStrv agreed;    /* what the version that was trusted last grants */
    GStrv versions;  /* that version, and those that were used since; NULL with no record */
    GStrv earlier;   /* the versions that were trusted before it */
} AjTrust;

/* A damaged record is an error. */
gboolean aj_trust_load(const AjStore *store, const char *project, AjTrust *trust, GError **error);

/* Whether a version is in `versions` or `earlier`. A NULL digest stands for having no file. */
gboolean aj_trust_lists(GStrv list, const char *digest);

/* Makes `now` the version used last. With `supersedes`, the others become earlier ones. */
gboolean aj_trust_save(const AjStore *store, const char *project, const AjTrust *now,
                       const AjTrust *before, gboolean supersedes, GError **error);

gboolean aj_trust_revoke(const AjStore *store, const char *project, GError **error);

void aj_trust_clear(AjTrust *trust);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjTrust, aj_trust_clear)
