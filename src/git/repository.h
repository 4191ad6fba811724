/* Where a project's repository is, found without running git. */
#pragma once

#include <glib.h>

/* Both are real paths, or NULL where there is no repository. */
typedef struct {
    char *git_directory;
    char *common_directory;
    gboolean is_vouched_for; /* it is in the project, or it points back at it */
} AjRepository;

void aj_repository_find(const char *project, AjRepository *repository);
void aj_repository_clear(AjRepository *repository);

/* The real path of one that may be relative to `base`. NULL if there is none. */
char *aj_git_resolve(const char *base, const char *path);

/* Where DIRECTORY/.git leads, be it a directory, a link or a file. NULL if nowhere. */
char *aj_repository_follow(const char *directory);

/* By its place, since the commondir file could say anything. */
char *aj_repository_common_directory(const char *git_directory);

/* Whether git would take a real path for a repository, or for a worktree's part of one. */
gboolean aj_is_git_directory(const char *path);

/* Whether an absolute path is a .git, or lies in one. */
gboolean aj_is_under_dot_git(const char *path);

/* The bytes in the id of an object there. */
gsize aj_repository_hash_length(const char *git_directory);
