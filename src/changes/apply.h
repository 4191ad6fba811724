/* Writes vetted changes to the user's project. */
#pragma once

#include "changes/journal.h"
#include "store/store.h"

typedef struct {
    /* Set by the caller. Backups and quarantined files are kept in `store`, under `run`. */
    const AjStore *store;
    const char *run;
    AjChanges *changes;
    AjJournal *journal;

    /* Set by aj_apply_choose(). */
    GPtrArray *chosen;    /* AjChange, in the order of changes->all */
    gboolean has_git;     /* one of those is in a git directory */
    gboolean is_complete; /* all that can be applied is chosen */

    /* Set by the functions of backups.h. */
    char *backups; /* the directory with the user's versions, or NULL */
    guint quarantined;
} AjApply;

/* Frees `changes` and `journal` too. */
void aj_apply_clear(AjApply *apply);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjApply, aj_apply_clear)

/*
 * Chooses the changes at or beneath these real paths, or all if there are none, and the directories
 * that they need. A path with no change is an error, unless an earlier attempt may have applied it.
 */
gboolean aj_apply_choose(AjApply *apply, const GPtrArray *paths, GError **error);

/*
 * Applies the chosen changes, even those with conflicts. The caller then removes the journal. After
 * a failure or a kill, comparing the trees and calling this again finishes the work.
 */
gboolean aj_apply(AjApply *apply, GError **error);
