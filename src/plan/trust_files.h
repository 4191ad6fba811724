/* The certificates that the keeper trusts, and the files that make the jail trust the keeper. */
#pragma once

#include "plan/plan.h"
#include "plan/run_inputs.h"

/* Warns if a jail could write one of the files from which the keeper takes its roots. */
void aj_trust_files_warn_if_writable(AjPlan *plan);

/*
 * Fills in the jail's two trust files, still without the keeper's CA, and sets the variables that
 * name them. Returns the keeper's roots, which no profile can change, in parts with a form feed
 * between them. Each part is a line with a glob of hosts, and then the roots for those in PEM.
 */
char *aj_trust_files_read(const AjPlan *plan, AjRunInputs *inputs);

/* Fails if neither the system nor the keeper's `roots` have a certificate. NULL means no run's. */
gboolean aj_trust_files_check(const char *roots, GError **error);
