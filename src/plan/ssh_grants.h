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

/* Whether the grant is that of known_hosts, which the function above implies. */
gboolean aj_ssh_grants_include(const AjGrant *grant);

/* The jail's copy of known_hosts, or NULL if it has none or a rule decides on that file. */
const AjSeed *aj_ssh_grants_find_seed(const AjPlan *plan);

/* For a later plan. Fails if a rule now lends the agent, and the jail has no socket for it. */
gboolean aj_ssh_grants_check_change(const AjPlan *plan, GError **error);
