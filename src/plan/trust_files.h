/* The certificates that the keeper trusts, and those that make the jail trust the keeper. */
#pragma once

#include "plan/plan.h"

/* SSL_CERT_FILE or the system's store, and the host's extra ones. No profile has a say. */
char *aj_trust_files_host_roots(const AjContext *context);

/* The variables whose files that reads. */
GStrv aj_trust_files_root_variables(void);

/* Gives the plan its two files, with `authority` in both, and the variables that name them. */
void aj_trust_files_add(AjPlan *plan, const char *authority);
