/* What becomes of a credential that the keeper has found in a request. */
#pragma once

#include "net/secrets.h"

/* Returns it with the secrets that this request may carry, or NULL if there is none to put in. */
char *aj_credential_swap(const AjSecrets *secrets, const AjConnection *connection,
                         const AjKeeperMessage *message, AjSummary *summary);

/* Whether it could log in to an account, and is neither a placeholder nor given to the jail. */
gboolean aj_credential_is_foreign(const AjSecrets *secrets, const AjPlan *plan,
                                  const AjKeeperMessage *message);

/* A hash that names the credential in questions, rules and the log. */
char *aj_credential_fingerprint(const char *credential);
