/* The two ends of a run: taking stock of the project, and telling what has become of it. */
#pragma once

#include "guard/inspector.h"
#include "jail/plan.h"
#include "store/reviews.h"

/* All but its starting time. */
AjInventory *aj_aftermath_take_stock(const AjPlan *plan, const char *run);

/* What lies under review cannot change in the run, so it is the review that guards it. */
void aj_aftermath_hand_over(const AjPlan *plan, AjInventory *inventory, AjReview *review);

/* Reports each watched file that has changed, and keeps it for `restore`. */
void aj_aftermath_close(const AjStore *store, AjInventory *inventory, AjTeller teller);

/* Does all that a killed run in this project left undone, and says so on standard error. */
void aj_aftermath_recover(const AjStore *store, const char *project);
