/* Carrying a review's changes over to the real project. */
#pragma once

#include "changes/changes.h"
#include "changes/journal.h"

typedef struct {
    char *backups;     /* the directory with the user's versions, or NULL */
    guint quarantined; /* how many files that were left out are kept */
    gboolean is_settled;
} AjApplied;

/*
 * Marks and lists the changes at or beneath these real paths, or with none all, and what they need.
 * It is an error for a path to have none, unless an earlier try has applied them.
 */
GPtrArray *aj_apply_choose(AjChanges *changes, const GPtrArray *paths, const AjJournal *journal,
                           GError **error);

/* Whatever the conflicts. After a failure or a kill, a new examination and this finish the work. */
gboolean aj_apply(const AjStore *store, const AjChanges *changes, const GPtrArray *chosen,
                  AjJournal *journal, AjApplied *applied, GError **error);
