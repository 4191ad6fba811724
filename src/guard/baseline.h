/* Records the project's state before a run, and reports afterwards which watched files changed. */
#pragma once

#include "guard/inspector.h"
#include "plan/run_context.h"
#include "store/reviews.h"

/*
 * The caller sets the starting time. Files under review cannot change during the run, so they are
 * recorded in `review` instead, which may be NULL.
 */
AjInventory *aj_baseline_record(const AjRunContext *run, AjReview *review);

/* Reports each watched file that has changed, and stores its old content for `restore`. */
void aj_baseline_close(const AjStore *store, AjInventory *inventory, AjReportFunc report);

/* Makes the last checks for the project's killed runs, and reports on standard error. */
void aj_baseline_recover(const AjStore *store, const char *project);

/* A path as messages show it: relative to the project, if it lies inside. */
const char *aj_baseline_short_path(const AjInventory *inventory, const char *path);
