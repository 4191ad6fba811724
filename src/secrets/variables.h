/* The secrets of [secrets] that come from agentjail's environment or from a command. */
#pragma once

#include "plan/plan.h"
#include "plan/run_inputs.h"

/* Runs the commands. Adds the secrets to the table, and placeholders to the environment. */
gboolean aj_secret_variables_gather(const AjPlan *plan, AjRunInputs *inputs, GError **error);

/*
 * The same during a run, for the rules that differ from those in `old`. A secret whose rule is gone
 * keeps its placeholder, with no host.
 */
gboolean aj_secret_variables_follow(const AjPlan *plan, const AjPolicy *old, AjRunInputs *inputs,
                                    GError **error);
