/* What git needs in a jail besides the project, and what it must not be fooled by. */
#pragma once

#include "plan/plan.h"

/* Before the rules are settled: a repository that lies elsewhere, with the same protection. */
void aj_git_grants_imply(AjPlan *plan);

/* After: the user's identity from included files, and no commit of a mask. */
gboolean aj_git_grants_complete(AjPlan *plan, GError **error);
