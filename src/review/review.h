/* The life of a review: before a run, after it, and when it is looked at. */
#pragma once

#include "changes/changes.h"
#include "plan/plan.h"

/* The project's review, ready for a run of `plan`. *index, maybe -1, is for aj_review_note(). */
AjReview *aj_review_prepare(const AjStore *store, const AjPlan *plan, int *index, GError **error);

/* Its changes, compared with the ledger and vetted. */
AjChanges *aj_review_examine(AjReview *review, GError **error);

/*
 * The same, after a run or after `apply` has put the paths in `settled`, which may be NULL. It
 * writes the ledger and drops needless copies. It needs the lock, and takes `index`.
 */
AjChanges *aj_review_note(AjReview *review, int index, const GPtrArray *settled, GError **error);

/* Whether no run has so much as copied a file. */
gboolean aj_review_is_untouched(const AjReview *review);

/* What the user's repository has checked out now. */
char *aj_review_describe_head(const AjReview *review);
