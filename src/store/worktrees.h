/*
 * The checkouts of one repository share trust, answers, grants and caches. A repository is named by
 * its main checkout, and a project in a linked worktree by the same place in the main checkout.
 */
#pragma once

#include "policy/context.h"
#include "store/store.h"

/*
 * Returns the project's repository, or the project itself if it shares with nothing else. If a jail
 * could have made it a worktree, it shares nothing, and *doubted gets the repository that it
 * claims. `doubted` may be NULL.
 */
char *aj_worktrees_find_repository(const AjStore *store, const char *project, char **doubted);

/* The repository's checkouts, with itself first. Those that have been removed are there too. */
GPtrArray *aj_worktrees_list(const AjStore *store, const char *repository);

/* Whether a missing project was a worktree that git has removed, and has not merely moved. */
gboolean aj_worktrees_was_removed(const AjStore *store, const char *path);

/* Moves to the repository the answers that its worktrees have stored under their own names. */
void aj_worktrees_gather_answers(const AjStore *store, const AjContext *context);
