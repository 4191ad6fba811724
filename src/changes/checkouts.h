/* The other checkouts of a repository under review, whose own state must stay as it is. */
#pragma once

#include "store/reviews.h"

/* Whether a git directory, or a worktree's part of one, serves a checkout outside the project. */
gboolean aj_checkout_is_foreign(const AjReview *review, const char *git_directory);

/* Whether one of those is on this branch. */
gboolean aj_checkouts_need(const AjReview *review, const char *common_directory, const char *ref);
