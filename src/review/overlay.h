/* The upper directories of a review's overlays, where the kernel keeps what the jail writes. */
#pragma once

#include "changes/changes.h"
#include "store/reviews.h"

/* Compares them with the project, without walking all of the project. Borrows `review`. */
AjChanges *aj_overlay_scan(const AjReview *review, GError **error);

/* Whether the jail has written nothing at all. This is much quicker than a scan. */
gboolean aj_overlay_is_empty(const AjReview *review);

/*
 * Before a run: shows the jail `text` in place of the user's file at `path`, unless the jail has a
 * version of its own. The cover counts as no change until the jail writes to it.
 */
gboolean aj_overlay_cover(const AjReview *review, const char *path, const GString *text,
                          GError **error);

/* Whether the jail's file or directory began as the kernel's copy of one of the user's. */
gboolean aj_overlay_was_copied_up(const AjChange *change);

/* Removes an entry that changes nothing: it would hide the user's later edits from the next run. */
gboolean aj_overlay_prune(const AjChange *change);

/* Removes the jail's version of a path, and leaves all else as the jail saw it. Sets errno. */
gboolean aj_overlay_revert(const AjReview *review, const AjChanges *changes, AjChange *change);
