/* Grants the files, programs and servers that the user's own agent settings name. */
#pragma once

#include "plan/plan.h"

/* Call it once the rules are judged. At the start, it also adds the servers to the policy. */
void aj_agent_setup_offer(AjPlan *plan);
