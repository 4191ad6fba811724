/* Writes vetted changes to the user's project, for `apply` and for `undo`. */
#pragma once

#include <signal.h>

#include "changes/journal.h"
#include "store/store.h"

typedef struct {
    /* Set by the caller. Backups and quarantined files are kept in `store`, under `run`. */
    const AjStore *store;
    const char *run;
    AjChanges *changes;
    AjJournal *journal;
    const char *command; /* the subcommand to run again after a failure; NULL for `apply` */

    /* Set by aj_apply_choose(). */
    GPtrArray *chosen;    /* AjChange, in the order of changes->all */
    gboolean has_git;     /* one of those is in a git directory */
    gboolean is_complete; /* all that can be applied is chosen */

    /* Set by the functions of backups.h. */
    char *backups; /* the directory with the user's versions, or NULL */
    guint quarantined;

    /* Set by aj_apply(). */
    gboolean holds_signals;
    sigset_t held;
} AjApply;

/* Frees `changes` and `journal` too. A Ctrl-C that came during aj_apply() takes effect here. */
void aj_apply_clear(AjApply *apply);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjApply, aj_apply_clear)

/* Whether the user's side is a directory that this process cannot write in. */
gboolean aj_change_is_closed(const AjChange *change);

/* Returns `path`, or the git directory that it lies in, since refs need their objects. */
const char *aj_apply_widen(const AjChanges *changes, const char *path);

/*
 * Chooses the changes at or beneath these real paths, or all if there are none, and the directories
 * that they need. In a review, a path with no change is an error, unless an earlier attempt may
 * have applied it.
 */
gboolean aj_apply_choose(AjApply *apply, const GPtrArray *paths, GError **error);

/*
 * Applies the chosen changes, even those with conflicts. The caller then removes the journal. After
 * a failure or a kill, comparing the trees and calling this again finishes the work. Ctrl-C
 * either stops it before the project is touched, or waits for aj_apply_clear().
 *
 * If the "after" side is a checkpoint, another one must hold the project as it is now.
 */
gboolean aj_apply(AjApply *apply, GError **error);
