/* Java reads no variable for its roots, so the jail sees its stores with the keeper's CA added. */
#pragma once

#include "common/bytes.h"
#include "plan/plan.h"
#include "plan/run_inputs.h"

/* Adds to `inputs` a new version of each store that the jail can read. `authority` is in PEM. */
gboolean aj_java_stores_extend(const AjPlan *plan, const char *authority, AjRunInputs *inputs,
                               GError **error);

/* Returns a JKS file with the certificates of `store`, and one more. NULL if it can read none. */
GString *aj_java_store_add(AjBytes store, AjBytes certificate);
