/* Looks for what a jail could keep of files that are revoked. */
#pragma once

#include "plan/run_context.h"

/*
 * Call this before the mounts change. It adds to the plan's warnings if a process holds such a
 * file. `handles` is indexed by AjHandle.
 */
void aj_revoked_warn(const AjPlan *plan, const int *handles);
