/* Which directory is the project. */
#pragma once

#include "store/trust.h"

/* Goes to `chosen` (from -C) unless it is NULL, and returns the real working directory. */
char *aj_project_enter(const AjStore *store, const char *chosen, GError **error);

/* The nearest directory that has .agentjail.ini or .git, or else `directory` itself. */
char *aj_project_find(const AjStore *store, const char *directory, const char *real_home,
                      GError **error);
