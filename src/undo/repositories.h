/* Decides what `undo` does in git directories, and in the repository's other checkouts. */
#pragma once

#include "undo/rollback.h"

/* Also sets `kind` and `git_path` of each change in a git directory. */
void aj_roll_back_repositories(AjRollback *rollback);
