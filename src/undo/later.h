/*
 * Finds what the user has changed since the target checkpoint. Between two checkpoints of one run,
 * changes are the jail's. In every other gap between checkpoints they are the user's, apart from
 * what an `undo` wrote there.
 */
#pragma once

#include "undo/rollback.h"

/* The `detail` of an UNDO checkpoint, which records its target. */
char *aj_later_describe_undo(const AjCheckpoint *target, gboolean is_resumed);
gboolean aj_later_is_resumed(const AjCheckpoint *checkpoint);

/* Returns a run that has one of the first `count` checkpoints and goes on after `index`, or NULL.
 */
const char *aj_later_find_run(const GPtrArray *history, guint count, guint index,
                              const GPtrArray *live_runs);

/* Whether its run went on after it. */
static inline gboolean aj_is_taken_in_run(const AjCheckpoint *checkpoint)
{
    return checkpoint->kind == AJ_CHECKPOINT_START || checkpoint->kind == AJ_CHECKPOINT_COMMAND ||
           checkpoint->kind == AJ_CHECKPOINT_TIMER;
}

/* Fills in rollback->gaps. Without this call, nothing counts as the user's. */
gboolean aj_later_find_gaps(AjRollback *rollback, const GPtrArray *live_runs, GError **error);

/* Whether the user has changed the path's type, mode or content. */
gboolean aj_later_has_changed(const AjRollback *rollback, const char *path);

/* Whether the user has added to the file. */
gboolean aj_later_has_grown(const AjRollback *rollback, const char *path);

/* These two look at what a file in a git directory means, whatever its bytes. */
gboolean aj_later_has_staged(const AjRollback *rollback, const char *git_directory);
gboolean aj_later_has_moved(const AjRollback *rollback, const char *git_directory, const char *ref);

/* Whether the index stages the same now as in the target. */
gboolean aj_later_stages_the_same(const AjRollback *rollback, const char *git_directory);
