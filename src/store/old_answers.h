/* Answers that are stored under a worktree's own name, from before it shared its repository's. */
#pragma once

#include "policy/context.h"
#include "store/store.h"

/*
 * Adds the answers of `worktree`, if it has any, to the repository's. Of two that differ, the no
 * wins, and the user is told. Both files stay as they are if either is damaged.
 */
gboolean aj_old_answers_take_over(const AjStore *store, const AjContext *context,
                                  const char *worktree, GError **error);

/* Renames the worktree's file to NAME.ini.old, which is never read. Sets errno. */
gboolean aj_old_answers_retire(const AjStore *store, const char *worktree);
