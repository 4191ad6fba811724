/* Plans and supervises a run, for `agentjail` itself and for `agentjail learn`. */
#pragma once

#include "cli/invocation.h"
#include "run/supervisor.h"

/* `refusals` may be NULL. `outcome` is filled in even on failure. */
gboolean aj_run(AjInvocation *invocation, AjArguments *arguments, AjRefusals *refusals,
                AjOutcome *outcome, GError **error);

/* The same for `start`, which may have no command. */
gboolean aj_run_started(AjInvocation *invocation, AjArguments *arguments, const AjStarter *starter,
                        AjOutcome *outcome, GError **error);

/* Dies of the command's signal, so that our caller can tell a signal from an exit status. */
void aj_run_reraise_signal(const AjOutcome *outcome);
