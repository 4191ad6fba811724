/* The user's and the jail's git objects, opened with libgit2 from directory descriptors. */
#pragma once

#include <git2.h>
#include <glib.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(git_odb, git_odb_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(git_repository, git_repository_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(git_object, git_object_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(git_commit, git_commit_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(git_tree, git_tree_free)

typedef struct {
    git_odb *users;
    git_odb *both;
    git_repository *repository; /* wraps `both` */
} AjDatabase;

/* Either directory may be -1. Clear `database` afterwards, even on failure. */
gboolean aj_database_open(AjDatabase *database, int users_objects, int jails_objects);
void aj_database_clear(AjDatabase *database);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjDatabase, aj_database_clear)
