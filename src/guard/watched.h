/* Snapshots of the files that a `watch` rule names: taking them, comparing and restoring. */
#pragma once

#include "store/inventory.h"
#include "store/saved_files.h"

/* Fills inventory->files with what its patterns name, and with the links on the way there. */
void aj_watched_record(AjInventory *inventory);

/* Drops the unchanged files from the inventory, and adds each new file with a mode of 0. */
void aj_watched_keep_changes(AjInventory *inventory);

/* Compares a file with its snapshot: "created", "removed", "changed", or NULL if it is the same. */
const char *aj_watched_describe_change(const char *path, const AjWatchedFile *before);

/* Restores a file from its snapshot. What is there now is moved to `replaced`. */
gboolean aj_watched_put_back(const char *path, const AjWatchedFile *before,
                             const AjSavedFiles *replaced, GError **error);
