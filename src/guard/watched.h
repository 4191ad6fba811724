/* The files under `watch`: how they stand, and putting one back. */
#pragma once

#include "store/inventory.h"
#include "store/saved_files.h"

/* Path → AjWatchedFile, for all that the patterns name, with the links on the way to them. */
GHashTable *aj_watched_survey(const AjInventory *inventory);

/* Leaves in the inventory only what differs now, and adds what is new as not having been there. */
void aj_watched_keep_changes(AjInventory *inventory);

/* How it differs from what is there now: created, removed or changed. NULL if it does not. */
const char *aj_watched_describe_change(const char *path, const AjWatchedFile *before);

/* What is in its place goes onto the shelf. */
gboolean aj_watched_put_back(const char *path, const AjWatchedFile *before,
                             const AjSavedFiles *replaced, GError **error);
