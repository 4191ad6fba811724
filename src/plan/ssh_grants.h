/* What a jail needs to use the SSH agent that it is lent. */
#pragma once

#include "plan/plan.h"
#include "protocol/services.h"

/* Does nothing unless a rule lends the agent, and the host has one. */
void aj_ssh_grants_imply(AjPlan *plan);
