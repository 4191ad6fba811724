/* Keeps a review in step with a jail's grants. One of them can put the repository under review. */
#pragma once

#include "run/run.h"

typedef struct AjReviewGrants AjReviewGrants;

AjReviewGrants *aj_review_grants_new(const AjRun *run);
void aj_review_grants_free(AjReviewGrants *grants);

/* Call this before the jail's mounts change. It does nothing in a run without a review. */
gboolean aj_review_grants_follow(AjReviewGrants *grants, const AjPlan *old, GError **error);
