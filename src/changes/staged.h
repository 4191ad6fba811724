/* What the changes stage in git's index, where the files themselves do not show it. */
#pragma once

#include "changes/differ.h"

typedef struct {
    char *name;     /* relative to the project; empty where a split index does not give it */
    GString *hunks; /* from the file to what is staged, not escaped; NULL if it cannot be shown */
    gboolean is_removed;
} AjStaged;

/* Returns AjStaged. With `paths`, only for the files at or beneath them. */
GArray *aj_staged_find(const AjChanges *changes, const GPtrArray *paths, gsize hash_length,
                       AjDiffer *differ, GError **error);

/* Whether both sides of an index stage the same. Even `git status` changes its bytes. */
gboolean aj_change_stages_the_same(const AjChange *index);
