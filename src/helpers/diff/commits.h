#pragma once

#include <glib.h>

/*
 * Lists the commits that are reachable from `tips` and that only the jail has, newest first, as
 * AJ_DIFF_COMMITS_TYPE. Either object directory may be -1. NULL if libgit2 fails.
 */
GVariant *aj_commits_find_new(int users_objects, int jails_objects, GVariant *tips);
