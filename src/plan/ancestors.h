/*
 * The directories that lead to a granted path through the jail's own home or /tmp. They look like
 * the host's, so a write there must fail: it would otherwise succeed and never reach the host.
 */
#pragma once

#include "plan/file_map.h"

/* Returns the set of the topmost ones that can be read-only. */
GHashTable *aj_ancestors_find_sealed(const AjFileMap *map, const AjPolicy *policy);

/* Whether tools keep their own files at a real path: a dot name, or one of tool-directories. */
gboolean aj_is_tool_directory(const AjFileMap *map, const AjPolicy *policy, const char *path);

/* Whether the jail gets a copy of a host file somewhere beneath `directory`. */
gboolean aj_holds_a_copy(const AjFileMap *map, const char *directory);
