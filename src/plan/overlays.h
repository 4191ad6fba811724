/* Chooses the directories that a review covers with overlays: the project and its repository. */
#pragma once

#include "plan/plan.h"

/* Fills in plan->overlaid. The rules must have been applied to the file map. */
gboolean aj_overlays_choose(AjPlan *plan, GError **error);
