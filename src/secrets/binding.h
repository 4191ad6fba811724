/* Which hosts a redacted secret is bound to, and which bindings a jail may ask for. */
#pragma once

#include "plan/plan.h"
#include "secrets/table.h"

/* For a secret that has a key. Returns a list of hosts, or NULL. */
char *aj_secret_find_hosts(const AjPolicy *policy, const AjSecret *secret);

/* Binds each redacted secret as `policy` would have at the start. */
void aj_secret_table_rebind(AjSecretTable *table, const AjPolicy *policy);

/* From now on, only a rule of the user's gives hosts to the secrets of this file. */
void aj_secret_table_leave_to_user(AjSecretTable *table, const AjPolicy *policy,
                                   const char *source);

/* Whether the rule NAME = HOSTS decides where any secret in the table goes. */
gboolean aj_secret_rule_binds(const AjSecretTable *table, const AjRule *rule);

/* Whether the rule would also make a secret of a variable that the jail has no placeholder for. */
gboolean aj_secret_rule_takes_value(const AjPlan *plan, const AjSecretTable *table,
                                    const AjRule *rule);

/* Fails unless the [secrets] rule binds a placeholder that the jail has, for use with TLS. */
gboolean aj_secret_check_requestable(const AjPlan *plan, const AjSecretTable *table,
                                     const AjRule *rule, GError **error);
