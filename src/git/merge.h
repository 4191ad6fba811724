/* Carrying a jail's changes to a git configuration over, without the harmful ones. */
#pragma once

#include <glib.h>

enum {
    AJ_GIT_MAX_MERGED_KEYS = 200,
};

/*
 * Whether the user's repository, with the settings `host`, may take the value that `jail` has for
 * a key. `own` is a set, kept by this, of the remotes and submodules that the jail has added.
 */
gboolean aj_git_merge_allows(const char *key, GHashTable *jail, GHashTable *host, GHashTable *own,
                             const char *project);

/* Gives `host` what it may take of `jail`, and names the other keys. NULL if it is past merging. */
GString *aj_git_merge(GString *host, const GString *jail, const char *project);

/*
 * For a repository of the jail's own: takes each harmful setting that `accepted` lacks out of
 * `text`, and names them. NULL where it is past mending. `accepted` and `text` may be NULL.
 */
GString *aj_git_strip_unsafe(GString *text, GHashTable *accepted, const char *path,
                             const char *project);
