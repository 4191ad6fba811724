/*
 * An unprivileged overlay cannot rename a directory that existed at its start, and `git mv` has no
 * fallback. So git's stand-in first runs this, inside the jail and behind all of its walls.
 */
#pragma once

#include <glib.h>

/* Makes each source directory anew, with the same files, and then executes the real git. */
int aj_git_mv_run(const char *real_git, char **argv, GError **error);
