/* Checkouts outside the project that share its repository. Their state must stay as it is. */
#pragma once

#include "changes/changes.h"

/* Whether a git directory, or a worktree's directory in one, belongs to such a checkout. */
gboolean aj_checkout_is_external(const AjProject *project, const char *git_directory);

/* Whether such a checkout is on the branch `ref`. */
gboolean aj_checkouts_use_branch(const AjProject *project, const char *common_directory,
                                 const char *ref);
