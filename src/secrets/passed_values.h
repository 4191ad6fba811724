/* Secrets inside the values that a built-in rule passes, such as the password in a gateway's URL.
 */
#pragma once

#include "plan/plan.h"
#include "plan/run_inputs.h"

/* Puts placeholders in inputs->environment, and the secrets in inputs->secrets. */
gboolean aj_passed_values_redact(const AjPlan *plan, AjRunInputs *inputs, GPtrArray *warnings,
                                 GError **error);
