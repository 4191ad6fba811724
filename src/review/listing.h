/*
 * The paths that existed when a run began. If the jail replaces a file and the user then removes
 * it, the overlay looks just as if the jail had added the file.
 */
#pragma once

#include "store/reviews.h"

/*
 * Saves the listing in a child, so that the run does not wait for it.
 * It reads only directories, and none with one of the `skipped` names.
 */
gboolean aj_listing_start(const AjReview *review, const char *const *skipped, GPid *child,
                          GError **error);

/* When the run ends. `child` may be 0. */
void aj_listing_stop(GPid child);

/* The listing is empty if the run saved none. */
GVariant *aj_listing_load(const AjReview *review, GError **error);

gboolean aj_listing_has(GVariant *listing, const char *path);
