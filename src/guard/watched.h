/* Lists the files and links that a run's `watch` patterns name. */
#pragma once

#include "store/inventory.h"

/* Before the run: fills AJ_LIST_WATCHED, and adds a pattern for the target of each link. */
void aj_watched_record(AjInventory *inventory);

/*
 * Returns the sorted paths that are watched now, or were at the start. A link that the jail may
 * have made is not followed. `is_last` also opens directories that the jail has closed.
 */
GPtrArray *aj_watched_list(const AjInventory *inventory, gboolean is_last);

/* Returns the patterns with "**", which only the search matches. They are borrowed. */
GPtrArray *aj_watched_list_search_patterns(const AjInventory *inventory);

/* Adds DIRECTORY/NAME to inventory->found, if such a pattern names it, or it is a new link on the
 * way. */
void aj_watched_note_name(const AjInventory *inventory, const GPtrArray *patterns,
                          const char *directory, const char *name);

/* Whether the path was not looked at before the run, so that it may have existed then. */
gboolean aj_watched_was_found_later(const AjInventory *inventory, const char *path);

gboolean aj_watched_is_writable(const AjInventory *inventory, const char *path);
