/* What `diff`, `apply`, `discard` and the end of a run under review share. */
#pragma once

#include "changes/report.h"
#include "cli/past_runs.h"
#include "store/reviews.h"

/* Enters a user namespace permanently, to read the review's files whatever their modes. */
gboolean aj_review_command_gain_access(GError **error);

/* These two need the review's lock. */
gboolean aj_review_command_apply(AjInvocation *invocation, AjReview *review, const GPtrArray *paths,
                                 gboolean force, GError **error);
gboolean aj_review_command_discard(const AjStore *store, AjReview *review, gboolean force,
                                   GError **error);

typedef struct {
    gboolean is_quiet;
    gboolean may_ask; /* standard input, output and error were all a terminal */
    int index;        /* from aj_review_prepare() */
} AjReviewEnding;

/* After a run: records and lists the changes, and asks what to do with them. Prints its errors. */
void aj_review_command_conclude(AjInvocation *invocation, AjReview *review,
                                const AjReviewEnding *ending);

/* Before a run without --review: says so if the project has a review. */
void aj_review_command_remind(const AjInvocation *invocation);
