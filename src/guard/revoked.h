/* Looks for what a jail could keep of files that are revoked. */
#pragma once

#include "plan/run_context.h"

/*
 * Call this before the mounts change. It adds to the plan's warnings if a process holds such a
 * file, and fails if one would keep the mounts. `handles` is indexed by AjHandle.
 */
gboolean aj_revoked_check(const AjPlan *plan, const int *handles, GError **error);
