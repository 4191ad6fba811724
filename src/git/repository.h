/* Finds a project's repository without running git. */
#pragma once

#include <glib.h>

/* The directories are real paths, or NULL if there is no repository. */
typedef struct {
    char *git_directory;
    char *common_directory;
    char *checkout;          /* the directory that holds .git */
    gboolean is_vouched_for; /* the repository is in the project, or points back at the project */
} AjRepository;

void aj_repository_find(const char *project, AjRepository *repository);
void aj_repository_clear(AjRepository *repository);

/*
 * Returns the nearest directory of the user's, at or above `project`, whose .git leads to
 * `git_directory`, or that has any .git if that is NULL. Returns `project` if there is none.
 */
char *aj_repository_find_checkout(const char *project, const char *git_directory);

/*
 * Returns the main checkout of the repository that a linked worktree belongs to, or the git
 * directory if it has no checkout around it. Returns `project` unless the repository points back at
 * it.
 */
char *aj_repository_find_owner(const char *project);

/*
 * The real paths that the repository of this owner lists as its worktrees. A jail may have lied.
 * Those that are missing are left out, and set *lacks_some, which may be NULL.
 */
GPtrArray *aj_repository_list_worktrees(const char *owner, gboolean *lacks_some);

/* Returns the real path of `path`, which may be relative to `base`, or NULL if it is missing. */
char *aj_git_resolve(const char *base, const char *path);

/* Returns where DIRECTORY/.git leads, whether it is a directory, a link or a file, or NULL. */
char *aj_repository_follow(const char *directory);

/* Derives it from the path alone, since a jail may have written the commondir file. */
char *aj_repository_common_directory(const char *git_directory);

/* Whether git would treat a real path as the git directory of a repository or a worktree. */
gboolean aj_is_git_directory(const char *path);

/* Whether an absolute path is a .git, or lies in one. */
gboolean aj_is_under_dot_git(const char *path);

/* Returns the length of that repository's object ids, in bytes. */
gsize aj_repository_hash_length(const char *git_directory);
