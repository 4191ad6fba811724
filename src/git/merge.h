/* Carries a jail's changes to a git configuration over, without the harmful ones. */
#pragma once

#include <glib.h>

/*
 * A three-way merge of `host` and `jail`, which both started as `base`. `host` gets the jail's
 * harmless changes, and `jail` gets all of the host's. If both have changed a key, the host wins.
 * `own` may be NULL; it is a set that remembers the jail's remotes and submodules between merges.
 *
 * Returns the names of the keys that `host` did not get. Returns NULL if a text cannot be parsed or
 * there are too many changes; then discard both texts.
 */
GString *aj_git_merge(const GString *base, GString *host, GString *jail, GHashTable *own,
                      const char *project);

/*
 * For a repository that the jail made: removes from `text` each harmful setting that is not in
 * `before`, and returns their names. Returns NULL if the text cannot be parsed or has too many;
 * then discard it. `before` and `text` may be NULL.
 */
GString *aj_git_strip_unsafe(GString *text, const GString *before, const char *path,
                             const char *project);
