/*
 * Rolls a repository's refs back by their values, since git moves refs between loose files and
 * packed-refs at any time. The target's files are restored, apart from the refs that must stay.
 */
#pragma once

#include "undo/others.h"

typedef struct AjRefRollback AjRefRollback;

/* Decides which refs of the repository at `top` stay. `entries` has the changes in it. */
AjRefRollback *aj_ref_rollback_new(AjRollback *rollback, const AjChange *top,
                                   const GPtrArray *entries, const AjOthers *others);
void aj_ref_rollback_free(AjRefRollback *refs);

/* Whether the user has moved this ref since the run, or with NULL any ref. */
gboolean aj_ref_rollback_is_users(const AjRefRollback *refs, const char *name);

/* Leaves a branch where it is, because a checkout that is left alone is on it. */
void aj_ref_rollback_hold(AjRefRollback *refs, const char *name);

/* Rewrites the changes to the refs' files and reflogs. */
void aj_ref_rollback_finish(AjRefRollback *refs);
