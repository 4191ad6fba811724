#pragma once

#include <glib.h>

/*
 * The commits that lead to `tips` and that only the jail has, the newest first, as diff_protocol.h
 * has them. Each directory of objects may be -1. NULL if libgit2 fails.
 */
GVariant *aj_commits_find_new(int users_objects, int jails_objects, GVariant *tips);
