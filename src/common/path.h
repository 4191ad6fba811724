/* Absolute paths without "." or ".." or doubled slashes, as text. */
#pragma once

#include <glib.h>

/* The rest of `path` beneath `directory`: "" if they are equal, NULL if it is not there. */
const char *aj_path_beneath(const char *path, const char *directory);

/* A path as messages show it: relative to `directory`, if it lies inside. */
const char *aj_path_shorten(const char *path, const char *directory);

/* Cuts the last component off, in place. FALSE at "/". */
gboolean aj_path_pop(char *path);

/* The value of the deepest key that is `path` or a directory above it. */
gpointer aj_path_lookup_deepest(GHashTable *by_path, const char *path);

/* Whether a glob names the whole of a path, absolute or not. "**" is any number of components. */
gboolean aj_path_matches(const char *path, const char *glob);

/* The index of the first of `directories` that is `path` or above it, or -1. */
int aj_path_find_above(const GPtrArray *directories, const char *path);
