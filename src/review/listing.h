/*
 * The paths that existed when a run began. If the jail replaces a file and the user then removes
 * it, the overlay looks just as if the jail had added the file.
 */
#pragma once

#include "store/reviews.h"

/* Reads only directories, and none with one of the `skipped` names. */
gboolean aj_listing_save(const AjReview *review, const char *const *skipped, GError **error);

/* The listing is empty if the run saved none. */
GVariant *aj_listing_load(const AjReview *review, GError **error);

gboolean aj_listing_has(GVariant *listing, const char *path);
