/* Which of git's settings a jail may leave behind. An unknown setting counts as harmful. */
#pragma once

#include <glib.h>

/* For a repository that the jail made: TRUE if git would run nothing, and write nowhere else. */
gboolean aj_git_setting_is_inert(const char *key, char **values, const char *git_directory,
                                 const char *project);

/*
 * For the user's repository, where a setting also must not redirect what the user has set up.
 * `values` is NULL for a removal. `is_new` says that the jail added the key's remote or submodule.
 */
gboolean aj_git_setting_may_merge(const char *key, char **values, gboolean is_new,
                                  const char *project);
