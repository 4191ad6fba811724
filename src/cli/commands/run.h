/* A run, for `agentjail` itself and for `agentjail learn`. */
#pragma once

#include "cli/invocation.h"
#include "run/supervisor.h"

/* `wants` may be NULL. The outcome is filled in also where this fails. */
gboolean aj_run(AjInvocation *invocation, AjArguments *arguments, AjRefusals *refusals,
                AjOutcome *outcome, GError **error);
