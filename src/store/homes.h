/* Kept homes: homes/PROJECT/PROFILE in the data directory. */
#pragma once

#include "store/store.h"

/* The real path of the private directory for this project and profile. Creates it if needed. */
char *aj_home_open(const AjStore *store, const char *project, const char *profile, GError **error);

/* Removes all kept homes of a project. None may be in use. */
gboolean aj_homes_remove(const AjStore *store, const char *project, GError **error);
