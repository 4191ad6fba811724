/* The grants and the variable that a jail needs to use the host's SSH agent. */
#pragma once

#include "plan/plan.h"
#include "protocol/services.h"

/* If the host has an agent, and a rule allows it or a grant may, sets the jail's SSH_AUTH_SOCK. */
void aj_ssh_grants_offer_socket(AjPlan *plan);

/* Until it is, the jail's socket refuses every request. */
gboolean aj_ssh_agent_is_lent(const AjPlan *plan);

/* Does nothing unless the agent is lent. */
void aj_ssh_grants_imply(AjPlan *plan);

/* For a later plan. Fails if a rule now lends the agent, and the jail has no socket for it. */
gboolean aj_ssh_grants_check_change(const AjPlan *plan, GError **error);
