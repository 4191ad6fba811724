#include "net/secrets.h"

#include <sys/mman.h>

#include "common/error.h"
#include "common/fd.h"
#include "plan/host_program.h"
#include "plan/trust_files.h"
#include "policy/secrets.h"
#include "protocol/keeper_protocol.h"

typedef struct {
    AjSecrets *secrets;
    AjPlan *plan;
    GHashTable *domains;
    GVariantBuilder swaps;
} Gathering;

/* The first line that it prints, as `pass` has it. */
static char *run_command(const AjPlan *plan, const AjRule *command, GError **error)
{
    g_auto(GStrv) words = NULL;
    g_auto(GStrv) environment = aj_host_program_environment(plan->files);
    g_autofree char *output = NULL;
    g_autoptr(GError) failure = NULL;
    int status;

    if (!g_shell_parse_argv(command->value, NULL, &words, error))
        return NULL;

    char *program = aj_host_program_find(plan->files, words[0]);
    g_autofree char *rule = aj_rule_describe(command);
    if (program == NULL) {
        aj_fail(error, "%s: %s is missing, or a jail could have changed it; install it elsewhere",
                rule, words[0]);
        return NULL;
    }

    g_free(words[0]);
    words[0] = program;
    for (char **word = words + 1; *word != NULL; word++)
        if (**word == '/' && !aj_host_path_is_safe(plan->files, *word)) {
            aj_fail(error, "%s: a jail could have changed %s; keep it elsewhere", rule, *word);
            return NULL;
        }
    if (g_spawn_sync("/", words, environment, 0, NULL, NULL, &output, NULL, &status, &failure) &&
        g_spawn_check_wait_status(status, &failure))
        return g_strndup(output, strcspn(output, "\r\n"));
    aj_fail(error, "%s failed (%s); see that it works outside", rule, failure->message);
    return NULL;
}

/* Empty where there is none. */
static char *find_value(const AjPlan *plan, const AjRule *rule, GError **error)
{
    const char *value = g_environ_getenv(plan->policy->context->environment, rule->subject);
    const AjRule *command = aj_secret_command(plan->policy, rule);

    if (value != NULL && *value != '\0')
        return g_strstrip(g_strdup(value));
    return command != NULL ? run_command(plan, command, error) : g_strdup("");
}

static gboolean fits_a_header(const char *value)
{
    while (g_ascii_isprint(*value))
        value++;
    return *value == '\0';
}

static gboolean is_unguarded(const AjPlan *plan)
{
    return aj_policy_number(plan->policy, AJ_SETTING_NETWORK) == AJ_NETWORK_HOST;
}

static gboolean refuse_unguarded(const AjRule *rule, GError **error)
{
    g_autofree char *described = aj_rule_describe(rule);

    return aj_fail(error, "%s cannot be enforced with network = host; use the allowlist",
                   described);
}

/* A built-in rule gives way, so that an agent with a gateway keeps working. */
static gboolean give_way(AjPlan *plan, const AjRule *rule, GError **error)
{
    if (g_environ_getenv(plan->environment, rule->subject) != NULL)
        g_ptr_array_add(plan->files->warnings,
                        g_strdup_printf("the jail holds the real %s, since a placeholder needs the "
                                        "allowlist and a named https host; --env %s says that you "
                                        "mean it",
                                        rule->subject, rule->subject));
    return aj_rule_is_built_in(rule) || refuse_unguarded(rule, error);
}

static gboolean gather_one(Gathering *gathering, const AjRule *rule, GError **error)
{
    AjPlan *plan = gathering->plan;
    g_autoptr(GArray) hosts = aj_secret_hosts(rule);

    if (hosts == NULL || is_unguarded(plan))
        return give_way(plan, rule, error);

    g_autofree char *value = find_value(plan, rule, error);
    if (value == NULL)
        return FALSE;
    if (*value == '\0')
        return aj_rule_is_built_in(rule) ||
               aj_fail(error,
                       "the secret %s has no value; export it, or set %s.command under "
                       "[secrets] in your config.ini",
                       rule->subject, rule->subject);
    if (!fits_a_header(value))
        return aj_fail(error,
                       "the secret %s is not one line of ASCII, as a header must be; "
                       "correct it, or pass it with --env",
                       rule->subject);
    if (gathering->secrets->hosts->len == AJ_KEEPER_MAX_SECRETS)
        return aj_fail(error, "more than the limit of %d secrets; remove some",
                       AJ_KEEPER_MAX_SECRETS);

    g_autofree char *placeholder = aj_secret_make_placeholder(value);
    if (placeholder == NULL)
        return aj_fail_errno(error, "cannot make a placeholder");

    plan->environment = g_environ_setenv(plan->environment, rule->subject, placeholder, TRUE);
    g_variant_builder_add(&gathering->swaps, "(ss)", placeholder, value);
    for (guint i = 0; i < hosts->len; i++)
        g_hash_table_add(gathering->domains, g_array_index(hosts, AjDestination, i).name);
    g_ptr_array_add(gathering->secrets->hosts, g_steal_pointer(&hosts));
    return TRUE;
}

static gboolean gather_all(Gathering *gathering, GError **error)
{
    const AjPolicy *policy = gathering->plan->policy;
    const GPtrArray *secrets = policy->rules[AJ_SECTION_SECRETS];
    const GPtrArray *http = policy->rules[AJ_SECTION_HTTP];

    for (guint i = 0; i < secrets->len; i++) {
        const AjRule *rule = secrets->pdata[i];

        if (!aj_secret_is_command(rule) && !aj_secret_is_overridden(policy, rule) &&
            !gather_one(gathering, rule, error))
            return FALSE;
    }
    for (guint i = 0; i < http->len; i++)
        g_hash_table_add(gathering->domains, ((const AjRule *)http->pdata[i])->destination.name);
    return http->len == 0 || !is_unguarded(gathering->plan) ||
           refuse_unguarded(http->pdata[0], error);
}

static void warn_of_writable_roots(const AjPlan *plan)
{
    g_auto(GStrv) names = aj_trust_files_root_variables();

    for (gsize i = 0; names[i] != NULL; i++) {
        const char *path = g_environ_getenv(plan->policy->context->environment, names[i]);

        if (path != NULL && *path != '\0' && !aj_host_path_is_safe(plan->files, path))
            g_ptr_array_add(
                plan->files->warnings,
                g_strdup_printf("a jail could add a CA to the file in %s, which decides "
                                "who gets your secrets; keep it outside the project",
                                names[i]));
    }
}

/* Takes a floating `content`. */
static gboolean make_vault(AjSecrets *secrets, GVariant *content, GError **error)
{
    g_autoptr(GVariant) held = g_variant_ref_sink(content);

    secrets->vault = memfd_create("vault", MFD_CLOEXEC);
    return (secrets->vault >= 0 && aj_fd_put_variant(secrets->vault, held)) ||
           aj_fail_errno(error, "cannot hand the secrets to their keeper");
}

gboolean aj_secrets_gather(AjSecrets *secrets, AjPlan *plan, GError **error)
{
    g_autoptr(GHashTable) domains = g_hash_table_new(g_str_hash, g_str_equal);
    Gathering gathering = { secrets, plan, domains,
                            G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("a(ss)")) };

    *secrets = (AjSecrets){ g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref), -1 };
    gboolean gathered = gather_all(&gathering, error);
    g_autoptr(GVariant) swaps = g_variant_ref_sink(g_variant_builder_end(&gathering.swaps));
    if (!gathered || g_hash_table_size(domains) == 0)
        return gathered;

    warn_of_writable_roots(plan);
    g_autofree char *roots = aj_trust_files_host_roots(plan->policy->context);
    g_autofree gpointer *names = g_hash_table_get_keys_as_array(domains, NULL);
    return make_vault(secrets, g_variant_new("(s^as@a(ss))", roots, names, swaps), error);
}

gboolean aj_secrets_make_empty(AjSecrets *secrets, GError **error)
{
    *secrets = (AjSecrets){ NULL, -1 };
    /* A CA must be for some name. */
    return make_vault(secrets, g_variant_new_parsed("('', ['invalid'], @a(ss) [])"), error);
}

void aj_secrets_clear(AjSecrets *secrets)
{
    g_clear_pointer(&secrets->hosts, g_ptr_array_unref);
    aj_fd_clear(&secrets->vault);
}

guint64 aj_secrets_for_server(const AjSecrets *secrets, const char *host, guint16 port)
{
    guint64 bits = 0;

    for (guint i = 0; i < secrets->hosts->len; i++) {
        const GArray *hosts = secrets->hosts->pdata[i];

        for (guint j = 0; j < hosts->len; j++)
            if (aj_destination_has_server(&g_array_index(hosts, AjDestination, j), host, port))
                bits |= G_GUINT64_CONSTANT(1) << i;
    }
    return bits;
}
