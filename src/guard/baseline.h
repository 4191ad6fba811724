/* Fills a run's inventory before it starts, and makes the last checks for one that was killed. */
#pragma once

#include "guard/inspector.h"
#include "plan/run_context.h"
#include "store/reviews.h"

/* Notes what the plan says. The caller sets the starting time. `review` may be NULL. */
AjInventory *aj_baseline_new(const AjRunContext *run, AjReview *review);

/*
 * Notes the refs, and takes a checkpoint of the watched files if there are any. Files under review
 * cannot change during the run, so their patterns go to `review` instead, which may be NULL.
 */
gboolean aj_baseline_record(const AjStore *store, AjInventory *inventory, AjReview *review,
                            GError **error);

/* Before a later plan is in force: adds what the jail can then write, and saves its watched files.
 */
gboolean aj_baseline_follow(const AjRunContext *run, AjInventory *inventory, GError **error);

/* Makes the last checks for the project's killed runs, and adds to their stored summaries. */
void aj_baseline_recover(const AjStore *store, const char *project);

/* Adds the paths that the jail must not create to those that the review never applies. */
void aj_baseline_protect_in_review(const AjPlan *plan, AjReview *review);
