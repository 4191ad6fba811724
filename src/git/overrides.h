/*
 * Adds lines to the ignore rules and the attributes of a jail's git, without a write in any
 * repository. Git takes one file of each from its settings, so the user's own are copied in.
 */
#pragma once

#include <glib.h>

typedef struct {
    const char *home;
    const char *directory; /* where the jail will find `files` */
    GPtrArray *files;      /* the text of each; its name is its position */
    /* Returns what the jail can read at a path, or NULL. Unless `is_copied`, it may have secrets.
     */
    GString *(*read)(const char *path, gboolean is_copied, gconstpointer data);
    gconstpointer data;
} AjGitOverrides;

/* Takes `text`, and returns the file's path in the jail. */
char *aj_git_overrides_add_file(const AjGitOverrides *overrides, char *text);

/*
 * Returns the path of a config that makes git ignore `patterns` in one repository, and gives them
 * `attribute`. `common_directory` is NULL if there is no repository yet.
 */
char *aj_git_overrides_add(const AjGitOverrides *overrides, GStrv environment, const char *checkout,
                           const char *common_directory, const GPtrArray *patterns,
                           const char *attribute);

/* Appends a section that includes `path` if a condition, such as gitdir:PATTERN, holds. */
void aj_git_overrides_append_include(GString *config, const char *condition, const char *path);

/* Returns a pattern for this path alone, with no blank that would end it. */
char *aj_git_pattern_escape(const char *path);
