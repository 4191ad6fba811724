/* Reads the upper directories of a review's overlays, in which the kernel keeps the jail's writes.
 */
#pragma once

#include "changes/changes.h"
#include "store/reviews.h"

/* Compares them with the project, of which it walks only what the jail removed. Borrows `review`.
 */
AjChanges *aj_overlay_scan(const AjReview *review, GError **error);

/* Whether the jail has written nothing at all. This is much quicker than a scan. */
gboolean aj_overlay_is_empty(const AjReview *review);

/* Whether the jail's file or directory began as the kernel's copy of one of the user's. */
gboolean aj_overlay_was_copied_up(const AjChange *change);

/* Removes an entry that changes nothing: it would hide the user's later edits from the next run. */
gboolean aj_overlay_prune(const AjChange *change);
