/*
 * Plans a running jail's files after a grant or a revoke. Only the paths that the changed rules
 * name are planned afresh, with all beneath them. The rest is carried over from the old plan: the
 * jail has worked there since, and a search of the project would take too long.
 */
#pragma once

#include "plan/plan.h"

/* `plan` so far shares its files with `old`. */
gboolean aj_file_change_plan(AjPlan *plan, const AjPlan *old, GError **error);
