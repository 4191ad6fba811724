/* What `diff`, `apply`, `discard` and the end of a run under review share. */
#pragma once

#include "changes/report.h"
#include "cli/invocation.h"

/* The review that the command line names. `paths` gets its words, as real paths. */
AjReview *aj_review_command_find(AjInvocation *invocation, AjArguments *arguments, GPtrArray *paths,
                                 GError **error);

/* Before any of a review's files is read. It cannot be undone. */
gboolean aj_review_command_take_powers(GError **error);

/* These two need the review's lock. */
gboolean aj_review_command_apply(const AjStore *store, AjReview *review, const GPtrArray *paths,
                                 gboolean force, GError **error);
gboolean aj_review_command_discard(AjReview *review, GError **error);

typedef struct {
    gboolean is_quiet;
    gboolean may_ask; /* all three streams were a terminal */
    int index;        /* as aj_review_prepare() gave it */
} AjReviewEnding;

/* After a run: notes and tells its changes, and offers to settle them. Reports its own errors. */
void aj_review_command_conclude(const AjStore *store, AjReview *review,
                                const AjReviewEnding *ending);
