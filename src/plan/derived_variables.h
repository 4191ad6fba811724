/* The variables that no rule names, but that the jail can safely have as they are outside. */
#pragma once

#include "plan/plan.h"

/* Once the files are planned: passes plain settings, and those that name what the jail sees. */
void aj_derived_variables_pass(AjPlan *plan);
