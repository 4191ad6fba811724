/* The grants and settings that git needs in a jail, besides the project. */
#pragma once

#include "plan/plan.h"

/* Before the rules are applied: grants and protects a repository outside the project. */
void aj_git_grants_imply(AjPlan *plan);

/*
 * After they are applied: adds the user's identity, keeps masks out of commits, and keeps gc from
 * pruning other worktrees.
 */
gboolean aj_git_grants_complete(AjPlan *plan, GError **error);
