/* The changes between a checkpoint and the project as it is now. */
#pragma once

#include "changes/changes.h"
#include "checkpoint/checkpoint.h"

/*
 * `now` is a checkpoint of the project just taken; that side is read from the disk. `saved` is on
 * `saved_side`: AJ_BEFORE to show what has happened since, AJ_AFTER to go back to it. Only the
 * roots of `saved` are compared, and what either has left out is skipped. `watched` holds patterns,
 * and may be NULL. The result borrows all arguments. After reading files, call aj_changes_check().
 *
 * Roots that lie in the project hang beneath an entry for the project. A root that is missing, or
 * is no directory, is a change like any other. Besides directories that lead to changes, two kinds
 * of entry do not differ: what is unsaved and has come or gone, and a file whose hard links
 * changed.
 */
AjChanges *aj_changes_from_checkpoint(AjCheckpointStore *store, const AjCheckpoint *saved,
                                      AjSide saved_side, const AjCheckpoint *now,
                                      const GPtrArray *watched, GError **error);
