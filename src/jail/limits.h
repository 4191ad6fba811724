/* The limits that need no cgroup, and that the jail's processes inherit from its first one. */
#pragma once

#include "plan/limits.h"

/* Call it in the jail's first process, inside the user namespace if there is one. */
gboolean aj_limits_impose(const AjLimits *limits, GError **error);
