/* Makes a running jail's next plan, after a grant or a revoke. */
#pragma once

#include "plan/plan.h"

/*
 * The result shares with `old` what the change of policy leaves alone, and may outlive it. It must
 * not outlive the start's plan. Its `warnings` are only those of this change.
 */
const AjPlan *aj_plan_change(const AjPlan *old, const AjPolicy *policy, GError **error);
