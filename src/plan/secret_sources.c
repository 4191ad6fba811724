#include "plan/secret_sources.h"

#include "common/error.h"
#include "common/hostname.h"
#include "host/loopback.h"
#include "plan/host_program.h"
#include "plan/trust_files.h"
#include "policy/change.h"
#include "policy/secret_names.h"

void aj_secret_source_free(gpointer data)
{
    AjSecretSource *source = data;

    g_array_unref(source->hosts);
    g_free(source);
}

GArray *aj_secret_api_hosts(const AjPlan *plan)
{
    gboolean has_allowlist =
        aj_policy_number(plan->policy, AJ_SETTING_NETWORK) == AJ_NETWORK_ALLOWLIST;

    return aj_secret_hosts(has_allowlist ? aj_policy_setting(plan->policy, AJ_SETTING_API_HOSTS)
                                         : NULL);
}

gboolean aj_secret_host_is_local(const AjSecretHost *host)
{
    const AjDestination *destination = &host->destination;

    if (destination->kind == AJ_HOST_PREFIX)
        return aj_loopback_holds(&destination->address);
    return destination->kind == AJ_HOST_NAME &&
           (strcmp(destination->name, "localhost") == 0 ||
            aj_hostname_is_under(destination->name, "localhost"));
}

char *aj_secret_from_environment(const AjPlan *plan, const AjRule *rule)
{
    const char *value = g_environ_getenv(plan->policy->context->environment, rule->subject);

    return value == NULL || *value == '\0' ? NULL : g_strstrip(g_strdup(value));
}

gboolean aj_secret_check_value(const AjRule *rule, const char *value, GError **error)
{
    while (g_ascii_isprint(*value))
        value++;
    return *value == '\0' || aj_fail(error,
                                     "the secret %s is not one line of ASCII, as a header must be; "
                                     "correct it, or pass it with --env",
                                     rule->subject);
}

GStrv aj_secret_resolve_command(const AjFileMap *files, const AjRule *command, GError **error)
{
    g_auto(GStrv) words = NULL;

    if (!g_shell_parse_argv(command->value, NULL, &words, error))
        return NULL;

    char *program = aj_host_program_find(files, words[0]);
    g_autofree char *rule = aj_rule_describe(command);
    if (program == NULL) {
        aj_fail(error, "%s: %s is missing, or a jail could have changed it; install it elsewhere",
                rule, words[0]);
        return NULL;
    }

    g_free(words[0]);
    words[0] = program;
    for (char **word = words + 1; *word != NULL; word++)
        if (**word == '/' && !aj_host_path_is_safe(files, *word)) {
            aj_fail(error, "%s: a jail could have changed %s; keep it elsewhere", rule, *word);
            return NULL;
        }
    return g_steal_pointer(&words);
}

static gboolean uses_host_network(const AjPlan *plan)
{
    return aj_policy_number(plan->policy, AJ_SETTING_NETWORK) == AJ_NETWORK_HOST;
}

static gboolean refuse_on_host_network(const AjRule *rule, GError **error)
{
    g_autofree char *described = aj_rule_describe(rule);

    return aj_fail(error, "%s cannot be enforced with network = host; use the allowlist",
                   described);
}

/* A built-in rule that cannot be enforced only warns, so that the agent still works. */
static gboolean skip_unenforceable(AjPlan *plan, const AjRule *rule, GError **error)
{
    if (g_environ_getenv(plan->environment, rule->subject) != NULL)
        g_ptr_array_add(plan->warnings,
                        g_strdup_printf("the jail holds the real %s, since a placeholder needs the "
                                        "allowlist; --env %s says that you mean it",
                                        rule->subject, rule->subject));
    return aj_rule_is_built_in(rule) || refuse_on_host_network(rule, error);
}

guint16 aj_secret_host_published_port(const AjPolicy *policy, const AjSecretHost *host)
{
    const GPtrArray *ports = policy->rules[AJ_SECTION_PORTS];

    for (guint i = 0; host->is_plain && aj_secret_host_is_local(host) && i < ports->len; i++) {
        const AjRule *port = ports->pdata[i];

        if (port->destination.port != 0 &&
            aj_destination_has_port(&host->destination, port->destination.port))
            return port->destination.port;
    }
    return 0;
}

static gboolean check_not_published(const AjPlan *plan, const AjSecretSource *source,
                                    GError **error)
{
    for (guint i = 0; i < source->hosts->len; i++) {
        guint16 port = aj_secret_host_published_port(
            plan->policy, &g_array_index(source->hosts, AjSecretHost, i));

        if (port != 0)
            return aj_fail(error,
                           "the secret %s goes to port %d of localhost, which is published and so "
                           "leads into the jail; publish another port",
                           source->rule->subject, port);
    }
    return TRUE;
}

/* An [environment] rule may have passed the real value, which no jail may get. */
static gboolean withhold_value(AjPlan *plan, const AjRule *rule, GError **error)
{
    if (plan == plan->start)
        plan->environment = g_environ_unsetenv(plan->environment, rule->subject);
    if (g_environ_getenv(plan->environment, rule->subject) == NULL)
        return TRUE;

    g_autofree char *why = g_strdup_printf("its programs hold %s already", rule->subject);
    return aj_fail_not_live(error, why);
}

static gboolean add_source(AjPlan *plan, const AjRule *rule, GError **error)
{
    g_autofree char *value = aj_secret_from_environment(plan, rule);
    const AjRule *command = value == NULL ? aj_secret_command(plan->policy, rule) : NULL;
    if (command == NULL && (value == NULL || *value == '\0')) {
        g_ptr_array_add(plan->skipped_secrets, (gpointer)rule);
        return TRUE;
    }
    /* The rule binds the values of the headers, each of which gets its own placeholder. */
    if (command == NULL && aj_rule_is_built_in(rule) && aj_name_holds_headers(rule->subject))
        return TRUE;
    if (uses_host_network(plan))
        return skip_unenforceable(plan, rule, error);

    AjSecretSource *source = g_new(AjSecretSource, 1);
    *source = (AjSecretSource){ rule, aj_secret_hosts(rule), command };
    g_ptr_array_add(plan->secrets, source);
    if (!check_not_published(plan, source, error))
        return FALSE;
    if (command == NULL)
        return withhold_value(plan, rule, error) && aj_secret_check_value(rule, value, error);
    /* Later it is checked only when it runs, so that it cannot stand in the way of a revoke. */
    if (plan != plan->start)
        return TRUE;

    g_auto(GStrv) words = aj_secret_resolve_command(plan->files, command, error);
    return words != NULL;
}

gboolean aj_secret_shows_real_login(const AjPlan *plan, const AjGrant *grant)
{
    return grant->verdict == AJ_VERDICT_SYNC &&
           aj_file_map_lookup(plan->files, grant->place.real) == grant &&
           (!grant->is_login ||
            (grant->place.exists &&
             aj_layout_lookup(plan->layout, grant->place.real)->kind == AJ_MOUNT_HOST));
}

static void warn_of_real_logins(AjPlan *plan)
{
    for (guint i = 0; i < plan->files->candidates->len; i++) {
        const AjGrant *grant = plan->files->candidates->pdata[i];

        if (grant->rule->verdict == AJ_VERDICT_LOGIN && grant->place.exists &&
            aj_secret_shows_real_login(plan, grant))
            g_ptr_array_add(plan->warnings,
                            g_strdup_printf("the jail holds the real %s, since %s; to say that you "
                                            "mean it, under [filesystem]: %s = sync",
                                            grant->named,
                                            grant->is_login ? "it sees your directory"
                                                            : "a placeholder needs the allowlist",
                                            grant->named));
    }
}

/* A built-in profile denies only what would get past a placeholder, and there is none then. */
static gboolean check_http_on_host_network(const GPtrArray *rules, GError **error)
{
    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (rule->verdict != AJ_VERDICT_DENY || !aj_rule_is_built_in(rule))
            return refuse_on_host_network(rule, error);
    }
    return TRUE;
}

static gboolean check_rules(AjPlan *plan, GError **error)
{
    const GPtrArray *secrets = plan->policy->rules[AJ_SECTION_SECRETS];

    for (guint i = 0; i < secrets->len; i++) {
        const AjRule *rule = secrets->pdata[i];

        if (!aj_secret_is_command(rule) && !aj_secret_is_overridden(plan->policy, rule) &&
            !add_source(plan, rule, error))
            return FALSE;
    }
    return !uses_host_network(plan) ||
           check_http_on_host_network(plan->policy->rules[AJ_SECTION_HTTP], error);
}

gboolean aj_secret_sources_find(AjPlan *plan, GError **error)
{
    const GPtrArray *http = plan->policy->rules[AJ_SECTION_HTTP];
    g_autoptr(GArray) api_hosts = aj_secret_api_hosts(plan);

    if (!check_rules(plan, error))
        return FALSE;
    warn_of_real_logins(plan);
    if (!uses_host_network(plan) && (http->len > 0 || plan->secrets->len > 0 || api_hosts->len > 0))
        aj_trust_files_warn_if_writable(plan);
    return TRUE;
}

gboolean aj_secret_sources_change(AjPlan *plan, const AjPlan *old, GError **error)
{
    const AjPolicy *policy = plan->policy;
    gboolean needs_keeper = aj_policy_differs(policy, old->policy, AJ_SECTION_SECRETS) ||
                            aj_policy_differs(policy, old->policy, AJ_SECTION_HTTP);

    if (!needs_keeper && !aj_policy_differs(policy, old->policy, AJ_SECTION_PORTS))
        return TRUE;

    g_ptr_array_unref(plan->secrets);
    g_ptr_array_unref(plan->skipped_secrets);
    plan->secrets = g_ptr_array_new_with_free_func(aj_secret_source_free);
    plan->skipped_secrets = g_ptr_array_new();
    if (needs_keeper)
        aj_trust_files_warn_if_writable(plan);
    return check_rules(plan, error);
}
