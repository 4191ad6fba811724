#include "net/secret_changes.h"

#include "common/error.h"
#include "plan/secret_sources.h"
#include "policy/change.h"
#include "policy/lookup.h"
#include "secrets/binding.h"
#include "secrets/variables.h"

/* Programs read their certificates once, so a CA cannot be added later. */
static gboolean check_has_keeper(const AjSecrets *secrets, const AjPolicy *policy, GError **error)
{
    if (secrets->trust >= 0 || aj_policy_number(policy, AJ_SETTING_NETWORK) == AJ_NETWORK_NONE)
        return TRUE;

    for (guint i = 0; i < policy->granted->len; i++) {
        AjSection section = ((const AjRule *)policy->granted->pdata[i])->section;

        if (section == AJ_SECTION_SECRETS || section == AJ_SECTION_HTTP)
            return aj_fail_not_live(error, "it has no keeper for secrets and HTTP rules, which "
                                           "takes the allowlist and expect-grants = on");
    }
    return TRUE;
}

/* A start skips such a rule, but whoever grants one expects it to do something. */
static void warn_if_idle(const AjSecrets *secrets, const AjPlan *plan, const AjRule *rule)
{
    g_autofree char *name = g_strndup(rule->subject, strcspn(rule->subject, "."));
    const AjRule *hosts = aj_secret_find(plan->policy, name);

    if (hosts == NULL)
        g_ptr_array_add(
            plan->warnings,
            g_strdup_printf("%s has no hosts yet; grant --set secrets.%s=HOST", name, name));
    else if (!aj_secret_rule_binds(secrets->table, hosts))
        g_ptr_array_add(plan->warnings,
                        g_strdup_printf("%s has no value: it names no placeholder (see agentjail "
                                        "explain), and was not set when the run began; to give it "
                                        "one, grant --set 'secrets.%s.command=COMMAND'",
                                        name, name));
}

static gboolean rebind(AjSecrets *secrets, const AjRunContext *run, const AjPolicy *old,
                       GError **error)
{
    const AjPlan *plan = run->plan;
    g_autoptr(GPtrArray) rules = aj_policy_list_new(plan->policy, old, AJ_SECTION_SECRETS);

    aj_logins_rebind(secrets->logins, plan->policy);
    if (!aj_policy_differs(plan->policy, old, AJ_SECTION_SECRETS) &&
        !aj_policy_differs(plan->policy, old, AJ_SECTION_PORTS))
        return TRUE;

    aj_secret_table_rebind(secrets->inputs->secrets, plan->policy);
    if (!aj_secret_variables_follow(plan, old, secrets->inputs, error))
        return FALSE;
    for (guint i = 0; run->revoked == NULL && i < rules->len; i++)
        warn_if_idle(secrets, plan, rules->pdata[i]);
    return TRUE;
}

static gboolean is_restricted(const AjConnection *connection, const GPtrArray *restrictions)
{
    for (guint i = 0; connection->name != NULL && i < restrictions->len; i++)
        if (aj_destination_has_server(&((const AjRule *)restrictions->pdata[i])->destination,
                                      connection->name, connection->dial.destination.port))
            return TRUE;
    return FALSE;
}

/*
 * Judging each request is not enough. A connection may go past the keeper, or be a stream that a
 * secret has opened.
 */
gboolean aj_secrets_follow(AjSecrets *secrets, AjEgress *egress, AjBrokerLink *broker,
                           GError **error)
{
    const AjRunContext *run = egress->decider->run;
    /* This is not always the plan before, since another module may have refused that one. */
    const AjPolicy *old = secrets->logins->policy;
    g_autoptr(GPtrArray) connections = aj_connection_table_list(&egress->connections);
    g_autoptr(GPtrArray) before = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) restrictions = aj_run_list_restrictions(run, old, AJ_SECTION_HTTP);

    for (guint i = 0; i < connections->len; i++)
        g_ptr_array_add(before, aj_secrets_list_bound(secrets, connections->pdata[i]));
    if (!check_has_keeper(secrets, run->plan->policy, error) || !rebind(secrets, run, old, error) ||
        !aj_secrets_shield(secrets, error))
        return FALSE;

    for (guint i = 0; i < connections->len; i++) {
        AjConnection *connection = connections->pdata[i];
        g_autofree char *bound = aj_secrets_list_bound(secrets, connection);

        /* The login helper's own have no `network`. To cut a refresh would lose the login. */
        if (connection->network != NULL && (connection->stages & 1U << AJ_STAGE_BROKER) &&
            (strcmp(bound, before->pdata[i]) != 0 || is_restricted(connection, restrictions)))
            aj_broker_link_cut(broker, connection);
    }
    return TRUE;
}
