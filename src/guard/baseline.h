/* The two ends of a run: taking stock of the project, and telling what has become of it. */
#pragma once

#include "guard/inspector.h"
#include "plan/plan.h"
#include "store/reviews.h"

/* All but its starting time. */
AjInventory *aj_baseline_record(const AjPlan *plan, const char *run);

/* What lies under review cannot change in the run, so it is the review that guards it. */
void aj_baseline_hand_over(const AjPlan *plan, AjInventory *inventory, AjReview *review);

/* Reports each watched file that has changed, and keeps it for `restore`. */
void aj_baseline_close(const AjStore *store, AjInventory *inventory, AjReportFunc report);

/* Does all that a killed run in this project left undone, and says so on standard error. */
void aj_baseline_recover(const AjStore *store, const char *project);
