/* The step before a run that redacts every planned file once. `explain` takes it too. */
#pragma once

#include "plan/plan.h"
#include "plan/run_inputs.h"
#include "secrets/table.h"

#define AJ_MAX_REDACTED_BYTES (64 << 20)

/*
 * Fills in inputs->redacted, and adds the secrets to inputs->secrets. It changes no file. A file
 * that cannot be redacted is left out, and gets a line in `warnings`.
 */
gboolean aj_secrets_start(const AjPlan *plan, AjRunInputs *inputs, GPtrArray *warnings,
                          GError **error);

/* On the host's network there is no keeper, and a placeholder would lock an agent out. */
gboolean aj_secrets_are_real(const AjPlan *plan);

/* After aj_redact_unbound(), warns of each secret that stayed, and takes it from the table. */
void aj_secrets_warn_of_real(const char *source, AjSecretTable *table, GPtrArray *warnings);

/* Like aj_redact(), for a `redact` grant. It also drops the entries that `per-project` names. */
GString *aj_redact_planned_file(const AjPlan *plan, const AjGrant *grant, const GString *text,
                                AjSecretTable *table, GError **error);
