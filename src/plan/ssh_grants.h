/* The grants and the variable that a jail needs to use the host's SSH agent. */
#pragma once

#include "plan/plan.h"
#include "protocol/services.h"

/* Does nothing unless a rule allows the agent, and the host has one. */
void aj_ssh_grants_imply(AjPlan *plan);
