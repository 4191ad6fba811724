/* Carries a jail's changes to a git configuration over, without the harmful ones. */
#pragma once

#include <glib.h>

enum {
    AJ_GIT_MAX_MERGED_KEYS = 200,
};

/*
 * Whether the user's repository, with the settings `host`, may take the value that `jail` has for
 * a key. This function records in the set `own` the remotes and submodules that the jail added.
 */
gboolean aj_git_merge_allows(const char *key, GHashTable *jail, GHashTable *host, GHashTable *own,
                             const char *project);

/*
 * Copies the allowed changes from `jail` into `host`, and returns the names of the other keys.
 * Returns NULL if a text cannot be parsed or there are too many changes; then discard `host`.
 */
GString *aj_git_merge(GString *host, const GString *jail, const char *project);

/*
 * For a repository that the jail made: removes from `text` each harmful setting that is not in
 * `accepted`, and returns their names. Returns NULL if the text cannot be parsed or has too many;
 * then discard it. `accepted` and `text` may be NULL.
 */
GString *aj_git_strip_unsafe(GString *text, GHashTable *accepted, const char *path,
                             const char *project);
