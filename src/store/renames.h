/* Stored data is filed by the project's path, so it must follow when the project is renamed. */
#pragma once

#include "store/store.h"

/* If `path` is a known project under a new name, gives it what was stored under the old one. */
gboolean aj_renames_follow(const AjStore *store, const char *path, GError **error);
