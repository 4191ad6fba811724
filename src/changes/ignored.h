/* Finds the changes that git would ignore. `diff` does not show their content. */
#pragma once

#include "changes/changes.h"

/*
 * So that the jail cannot hide a change, its own ignore rules count only for new files. Tracked and
 * watched files are never ignored, and a .gitignore is ignored only along with its directory.
 */
void aj_mark_ignored(AjChanges *changes);

/* Ignored files that existed, and are deleted or overwritten. Git cannot bring them back. */
typedef struct {
    char *name; /* a file; or, for many, their directory or a pattern such as "*.o" */
    guint count;
    gboolean is_deleted;
} AjLoss;

/* Returns AjLoss for those of the AjChange that existed before, the likeliest to matter first. */
GArray *aj_find_losses(const GPtrArray *ignored);
