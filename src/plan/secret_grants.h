/* Decides which of the project's files the `redact` rules and the built-in `hide` rules cover. */
#pragma once

#include "plan/file_map.h"

/*
 * Adds a candidate for each file that a rule of secret_files.h names, and removes those for watched
 * settings that hold no secret. `old` is the map of the plan before, or NULL at the start.
 */
gboolean aj_secret_grants_add(AjFileMap *map, const AjFileMap *old, const AjPolicy *policy,
                              GError **error);

/* Once every rule has its candidates: frees from built-in rules what holds no secret. */
void aj_secret_grants_settle(AjFileMap *map, const AjPolicy *policy,
                             const AjRepository *repository);

/* Whether a `watch` rule names `path` or a directory above it. */
gboolean aj_is_watched(const AjPolicy *policy, const char *path);

/* Whether the jail's edits of a redacted file may reach it, as far as the other rules go. */
gboolean aj_secret_grants_allow_edits(const AjFileMap *map, const AjPolicy *policy,
                                      const char *real);
