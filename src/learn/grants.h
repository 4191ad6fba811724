/* Merging the refused paths into the directories that a person would grant. */
#pragma once

#include "decide/refusals.h"
#include "plan/plan.h"

/* The wants of files, each with the path of the grant that covers it as its subject. */
AjRefusals *aj_grants_merge(const AjRefusals *refusals, const AjPlan *plan);
