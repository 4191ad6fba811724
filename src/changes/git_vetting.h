/*
 * What a review may do to a repository: bring commits, refs, the index and harmless settings, and
 * nothing that git would run or be led elsewhere by.
 */
#pragma once

#include "changes/changes.h"

void aj_vet_repositories(AjChanges *changes);

/* Or of a cherry-pick or revert of several commits, or of `git am`. */
gboolean aj_change_is_of_a_rebase(const AjChange *change);
