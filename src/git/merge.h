/* Three-way merges of git's configuration, key by key. */
#pragma once

#include <glib.h>

/*
 * Makes the changes that lead from `from` to `to` in `text`. A key that `text` has changed in
 * another way stays, and is described in `conflicts`. Returns FALSE if a text cannot be parsed or
 * there are too many changes; then discard `text`.
 */
gboolean aj_git_apply(GString *text, const GString *from, const GString *to, GString *conflicts);

/* Returns the names of the keys whose values differ, or NULL as aj_git_apply() returns FALSE. */
GString *aj_git_name_changes(const GString *from, const GString *to);

/*
 * Gives `host`, the user's config at `path`, the inert changes that lead to `jail`. A remote whose
 * URL is refused is disabled: see remotes.h. `own` may be NULL; it is a set that remembers the
 * jail's remotes between calls.
 *
 * Returns the names of the keys that `host` did not get. Returns NULL as aj_git_apply() returns
 * FALSE; then discard `host`.
 */
GString *aj_git_merge(GString *host, const GString *jail, GHashTable *own, const char *path,
                      const char *project);

/*
 * For a config that the jail could write in place: removes from `text` each harmful setting that is
 * not in `before`, and returns their names. The project's own config is treated as by
 * aj_git_merge(). Returns NULL if the text cannot be parsed or has too many; then discard it.
 * `before` and `text` may be NULL.
 */
GString *aj_git_strip_unsafe(GString *text, const GString *before, const char *path,
                             const char *project);
