/* A jail's getenv() cannot be watched, so `learn` goes by where a variable's name is written. */
#pragma once

#include "decide/refusals.h"
#include "plan/plan.h"

/* Adds each of the host's variables that the jail lacks, if the command or the project names it. */
void aj_variables_find_missed(const AjPlan *plan, AjRefusals *refusals);
