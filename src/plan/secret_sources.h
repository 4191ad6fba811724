/* Checks the [secrets] and [http] rules, and finds each secret's source without running it. */
#pragma once

#include "plan/plan.h"
#include "policy/secrets.h"

typedef struct {
    const AjRule *rule;
    GArray *hosts;         /* AjSecretHost */
    const AjRule *command; /* prints the value; NULL if the value is in agentjail's environment */
} AjSecretSource;

/* Fills in plan->secrets and plan->skipped_secrets. The file map must be complete. */
gboolean aj_secret_sources_find(AjPlan *plan, GError **error);

/* The same for a later plan, which so far shares those lists with `old`. */
gboolean aj_secret_sources_change(AjPlan *plan, const AjPlan *old, GError **error);
void aj_secret_source_free(gpointer data);

/* The hosts (AjSecretHost) whose requests the keeper checks even if they get no secret. */
GArray *aj_secret_api_hosts(const AjPlan *plan);

/* Whether the jail reaches this host through its loopback. */
gboolean aj_secret_host_is_local(const AjSecretHost *host);

/* Returns the port at which a server in the jail could pass for this host, or 0. */
guint16 aj_secret_host_published_port(const AjPolicy *policy, const AjSecretHost *host);

/* Returns the trimmed value of the rule's variable, or NULL if that is unset or empty. */
char *aj_secret_from_environment(const AjPlan *plan, const AjRule *rule);

/* Returns the command's words. It runs outside, so it fails if a jail could have written its files.
 */
GStrv aj_secret_resolve_command(const AjFileMap *files, const AjRule *command, GError **error);

/* Fails if `value` cannot go in a header. */
gboolean aj_secret_check_value(const AjRule *rule, const char *value, GError **error);

/* Whether the grant gives the jail a real login: by `sync`, or by a `login` that cannot work. */
gboolean aj_secret_shows_real_login(const AjPlan *plan, const AjGrant *grant);
