/* What `diff`, `apply`, `discard` and the end of a run under review share. */
#pragma once

#include "changes/report.h"
#include "cli/invocation.h"
#include "store/reviews.h"

/* Returns the review that the command line names, and adds the named paths to `paths`. */
AjReview *aj_review_command_find(AjInvocation *invocation, AjArguments *arguments, GPtrArray *paths,
                                 GError **error);

/* Enters a user namespace permanently, to read the review's files whatever their modes. */
gboolean aj_review_command_gain_access(GError **error);

/* These two need the review's lock. */
gboolean aj_review_command_apply(const AjStore *store, AjReview *review, const GPtrArray *paths,
                                 gboolean force, GError **error);
gboolean aj_review_command_discard(AjReview *review, GError **error);

typedef struct {
    gboolean is_quiet;
    gboolean may_ask; /* standard input, output and error were all a terminal */
    int index;        /* from aj_review_prepare() */
} AjReviewEnding;

/* After a run: records and lists the changes, and asks what to do with them. Prints its errors. */
void aj_review_command_conclude(const AjStore *store, AjReview *review,
                                const AjReviewEnding *ending);
