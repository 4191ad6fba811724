/*
 * Git's stand-in runs this before the commands that the jail's mounts would break. It runs inside
 * the jail, behind all of its walls.
 */
#pragma once

#include <glib.h>

/* Prepares for the command, and then executes git. `link` is the path that was executed. */
int aj_git_wrapper_run(const char *link, char **argv, GError **error);
