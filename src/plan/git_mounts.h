/* Which of git's configs and hooks the jail gets as a private copy that it can write. */
#pragma once

#include "plan/layout.h"

/* The kind of mount for a read-only grant in a writable directory: a copy, or AJ_MOUNT_HOST. */
AjMountKind aj_git_mount_kind(const AjFileMap *map, const AjGrant *grant);

/* For the grant of a config: the path of the hooks beside it if they are missing, or NULL. */
char *aj_git_missing_hooks(const AjFileMap *map, const AjGrant *config);

/*
 * Drops the built-in rule for a .git/hooks that links to a directory which git tracks. A mount
 * there would break a checkout, so the guard watches the directory instead.
 */
void aj_git_leave_tracked_hooks(AjGrant *grant, const AjRepository *repository,
                                const char *project);
