/* The stages of a review: before a run, after a run, when it is looked at, and after `apply`. */
#pragma once

#include "changes/apply.h"
#include "plan/plan.h"
#include "store/reviews.h"

/*
 * Returns the project's review, locked. *index gets git's index or -1, for aj_review_record().
 * *lister may get a child, for aj_listing_stop().
 */
AjReview *aj_review_prepare(const AjStore *store, const AjPlan *plan, int *index, GPid *lister,
                            GError **error);

/* Returns the review's changes, vetted and with their conflicts. It writes nothing. */
AjChanges *aj_review_examine(const AjReview *review, GError **error);

/*
 * As aj_review_examine(), and also prunes the overlay and saves the ledgers. It needs the lock, and
 * takes `index`. `applied` has the paths that `apply` has just changed, or is NULL after a run.
 */
AjChanges *aj_review_record(AjReview *review, int index, const GPtrArray *applied, GError **error);

/* After aj_apply(): drops the review if nothing is left to apply, or else records what is left. */
gboolean aj_review_finish_apply(AjReview *review, AjApply *apply, GError **error);

/* Says what the user's repository has checked out now. */
char *aj_review_describe_head(const AjReview *review);
