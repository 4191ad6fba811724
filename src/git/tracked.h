/* Says where a repository has tracked files, without holding its whole index in memory. */
#pragma once

#include <glib.h>

/*
 * Returns the set of directories that hold a tracked file at any depth. `file` is in it too if it
 * is tracked. Paths are relative to the checkout. NULL if the index cannot be read or parsed.
 */
GHashTable *aj_tracked_directories(const char *git_directory, const char *file);
