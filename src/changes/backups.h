/* What `apply` would else lose: the user's side of a conflict, and what it leaves out. */
#pragma once

#include "changes/changes.h"

/* Copies the user's files among the conflicts of `chosen`. With none, *directory stays NULL. */
gboolean aj_keep_backups(const AjStore *store, const AjReview *review, const GPtrArray *chosen,
                         char **directory, GError **error);

/* Puts the files that are left out in the quarantine of the review's last run, and counts them. */
gboolean aj_keep_left_out(const AjStore *store, const AjChanges *changes, guint *count,
                          GError **error);
