/* An agent that files its conversations by the project's path loses them when that changes. */
#pragma once

#include "plan/plan.h"

/*
 * If the kept home was last used under another path, renames what `named-by-project` lists. Also
 * gives a marked directory of `project-memory` the name that it has outside.
 */
gboolean aj_renamed_home_update(const AjPlan *plan, const char *kept_home, GError **error);
