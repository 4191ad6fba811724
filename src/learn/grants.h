/* Merges the refused paths into the directories that a person would grant. */
#pragma once

#include "decide/refusals.h"
#include "plan/plan.h"

/* The refusals of files, each with its subject replaced by the grant that would cover it. */
AjRefusals *aj_grants_merge(const AjRefusals *refusals, const AjPlan *plan);
