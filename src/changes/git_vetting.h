/*
 * Vets the changes to repositories. Commits, refs, the index and harmless settings may be applied.
 * Anything that would make git run a command, or use another directory, is left out.
 */
#pragma once

#include "changes/changes.h"

void aj_vet_repositories(AjChanges *changes);

/* The bytes in an object id of the repository at `common`, which the jail may have made. */
gsize aj_changes_hash_length(const AjChanges *changes, const char *common);

/* Whether it is one of git's caches or temporary files. */
gboolean aj_change_is_transient(const AjChange *change);

/* Whether it is state of an unfinished rebase, `git am`, or series of cherry-picks or reverts. */
gboolean aj_change_is_rebase_state(const AjChange *change);
