/*
 * The repository's other checkouts, in which the user or another jail may have worked meanwhile.
 * Their work is not rolled back, and what the jail has destroyed of it is restored.
 */
#pragma once

#include "undo/rollback.h"

/* Whether a directory is such a checkout. In the project, only one with runs of its own counts. */
gboolean aj_others_own_checkout(const AjRollback *rollback, const char *path);

/* Whether a worktree's directory in a repository belongs to such a checkout. */
gboolean aj_others_own_worktree(const AjRollback *rollback, const AjChange *top);

/* Decides about an entry of the git directory `top`, which belongs to such a checkout. */
void aj_others_keep_state(AjRollback *rollback, const AjChange *top, AjChange *change);

typedef struct AjOthers AjOthers;

/*
 * Reads what they did. `tops` has the AjChange of their git directories in the repository at
 * `common`. Call it after aj_others_keep_state().
 */
AjOthers *aj_others_new(AjRollback *rollback, const char *common, const GPtrArray *tops);
void aj_others_free(AjOthers *others);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjOthers, aj_others_free)

/* Whether one of them has committed, or checked something out. */
gboolean aj_others_were_active(const AjOthers *others);

/* Returns the value that they have given a ref, or NULL. It now holds `value`, or NULL. */
char *aj_others_find_value(const AjOthers *others, const char *ref, const char *value);

/* Puts their new stashes on top of the target's, and returns the topmost. NULL if there is none. */
char *aj_others_merge_stashes(const AjOthers *others);
