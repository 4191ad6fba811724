/* The grants and settings that git needs in a jail, besides the project. */
#pragma once

#include "plan/plan.h"

/* Before the rules are applied: grants and protects a repository outside the project. */
void aj_git_grants_imply(AjPlan *plan);

/* After they are applied: adds what git's settings name, and the borrowed objects. */
void aj_git_grants_complete(AjPlan *plan);

/* Other worktrees look deleted from inside the jail. This stops `git gc` from pruning them. */
gboolean aj_git_grants_keep_worktrees(AjPlan *plan, GError **error);
