/* The grants that every jail gets without a rule: its home, scratch, devices and name files. */
#pragma once

#include "plan/plan.h"

void aj_default_grants_imply(AjPlan *plan, const AjPlanRequest *request,
                             const char *runtime_directory);
