/*
 * Which of git's settings are inert: git runs nothing because of them, and neither reads, writes
 * nor sends anything in another place. An unknown setting is not inert.
 */
#pragma once

#include <glib.h>

/* The config file that a setting is in. */
typedef struct {
    const char *path;
    const char *project;
    gboolean is_users; /* so a setting also must not undo or redirect what the user has set up */
} AjGitConfigFile;

/* `values` is NULL for a removal. For the remotes in the user's config, see remotes.h. */
gboolean aj_git_setting_is_inert(const AjGitConfigFile *file, const char *key, char **values);

/* Whether fetching from a URL, or pushing to it, runs nothing that a jail chose. */
gboolean aj_git_url_is_safe(const char *url, const char *project);
