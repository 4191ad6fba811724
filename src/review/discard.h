/* Drops some of a review's changes, so that the jail sees the user's version there again. */
#pragma once

#include "store/reviews.h"

/*
 * Drops the changes at or beneath these real paths, or none if one of the paths is wrong. It needs
 * the review's lock. If no change is left, it drops the review too, and sets *is_dropped.
 */
gboolean aj_review_discard_paths(AjReview *review, const GPtrArray *paths, gboolean *is_dropped,
                                 GError **error);
