#include "net/secrets.h"

#include <sys/mman.h>
#include <sys/prctl.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/hostname.h"
#include "host/loopback.h"
#include "plan/environment.h"
#include "plan/host_program.h"
#include "plan/secret_sources.h"
#include "plan/trust_files.h"

/* Returns the first line that the secret's command prints, which is the convention of pass(1). */
static char *run_command(const AjPlan *plan, const AjSecretSource *source, GError **error)
{
    g_auto(GStrv) environment = aj_host_program_environment(plan->files);
    g_autofree char *output = NULL;
    g_autoptr(GError) failure = NULL;
    int status;

    gboolean succeeded = g_spawn_sync("/", source->command, environment, 0, NULL, NULL, &output,
                                      NULL, &status, &failure) &&
                         g_spawn_check_wait_status(status, &failure);
    gsize length = succeeded ? strcspn(output, "\r\n") : 0;
    if (length > 0 || (succeeded && aj_rule_is_built_in(source->rule)))
        return g_strndup(output, length);

    g_autofree char *rule = aj_rule_describe(aj_secret_command(plan->policy, source->rule));
    aj_fail(error, "%s failed (%s); see that it works outside", rule,
            succeeded ? "it printed no value" : failure->message);
    return NULL;
}

/* Adds the pair (placeholder, value) to `swaps`, and the placeholder to the jail's environment. */
static gboolean add_secret(AjSecrets *secrets, const AjPlan *plan, const AjSecretSource *source,
                           GVariantBuilder *swaps, AjRunInputs *inputs, GError **error)
{
    g_autofree char *value = source->command != NULL
                                 ? run_command(plan, source, error)
                                 : aj_secret_from_environment(plan, source->rule);

    if (value == NULL || !aj_secret_check_value(source->rule, value, error))
        return FALSE;
    if (*value == '\0')
        return TRUE;

    g_autofree char *placeholder = aj_secret_make_placeholder(value);
    if (placeholder == NULL)
        return aj_fail_errno(error, "cannot make a placeholder");

    aj_environment_set(&inputs->environment, source->rule->subject, placeholder);
    g_variant_builder_add(swaps, "(ss)", placeholder, value);
    g_ptr_array_add(secrets->hosts, g_array_ref(source->hosts));
    return TRUE;
}

static void add_domain(GHashTable *domains, const char *name)
{
    g_hash_table_add(domains, (char *)name);
    for (const char *const *other = aj_localhost_spellings; *other != NULL; other++)
        if (aj_hostname_is_same(name, *other))
            g_hash_table_add(domains, (char *)*other);
}

/* The hosts that the keeper's CA may certify: those of the secrets, HTTP rules and api-hosts. */
static GHashTable *list_domains(const AjSecrets *secrets, const AjPolicy *policy)
{
    const GPtrArray *http = policy->rules[AJ_SECTION_HTTP];
    GHashTable *domains = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = 0; i < secrets->hosts->len; i++) {
        const GArray *hosts = secrets->hosts->pdata[i];

        for (guint j = 0; j < hosts->len; j++)
            add_domain(domains, g_array_index(hosts, AjSecretHost, j).destination.name);
    }
    for (guint i = 0; i < http->len; i++)
        g_hash_table_add(domains, ((const AjRule *)http->pdata[i])->destination.name);
    for (guint i = 0; i < secrets->api_hosts->len; i++)
        add_domain(domains, g_array_index(secrets->api_hosts, AjSecretHost, i).destination.name);
    return domains;
}

/* Consumes the floating reference of `content`. */
static gboolean make_vault(AjSecrets *secrets, GVariant *content, GError **error)
{
    g_autoptr(GVariant) held = g_variant_ref_sink(content);

    secrets->vault = memfd_create("vault", MFD_CLOEXEC);
    return (secrets->vault >= 0 && aj_fd_put_variant(secrets->vault, held)) ||
           aj_fail_errno(error, "cannot hand the secrets to their keeper");
}

gboolean aj_secrets_gather(AjSecrets *secrets, const AjPlan *plan, AjRunInputs *inputs,
                           GError **error)
{
    g_auto(GVariantBuilder) swaps = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("a(ss)"));

    *secrets = (AjSecrets){ g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
                            aj_secret_api_hosts(plan), -1 };
    /* No core file and no other process of the user's may see the secrets. This is never undone. */
    if (plan->secrets->len > 0 && prctl(PR_SET_DUMPABLE, 0) < 0)
        return aj_fail_errno(error, "cannot shield the secrets");
    for (guint i = 0; i < plan->secrets->len; i++)
        if (!add_secret(secrets, plan, plan->secrets->pdata[i], &swaps, inputs, error))
            return FALSE;

    g_autoptr(GHashTable) domains = list_domains(secrets, plan->policy);
    if (g_hash_table_size(domains) == 0)
        return TRUE;

    g_autofree char *roots = aj_trust_files_read(plan->policy->context, inputs);
    g_autofree gpointer *names = g_hash_table_get_keys_as_array(domains, NULL);
    return make_vault(secrets, g_variant_new("(s^asa(ss))", roots, names, &swaps), error);
}

gboolean aj_secrets_make_empty(AjSecrets *secrets, GError **error)
{
    *secrets = (AjSecrets){ .vault = -1 };
    return make_vault(secrets, g_variant_new_parsed("('', @as [], @a(ss) [])"), error);
}

void aj_secrets_clear(AjSecrets *secrets)
{
    g_clear_pointer(&secrets->hosts, g_ptr_array_unref);
    g_clear_pointer(&secrets->api_hosts, g_array_unref);
    aj_fd_clear(&secrets->vault);
}

static gboolean leads_to(const AjConnection *connection, const AjSecretHost *host)
{
    const AjEndpoint *dialled = &connection->dial.destination;
    const AjDestination *named = &host->destination;

    if (connection->name != NULL)
        return aj_destination_is_named(named) &&
               aj_destination_has_server(named, connection->name, dialled->port);
    if (!aj_destination_has_port(named, dialled->port))
        return FALSE;
    if (aj_loopback_holds(&dialled->address))
        return aj_secret_host_is_local(host);
    return named->kind == AJ_HOST_PREFIX && aj_address_equal(&named->address, &dialled->address);
}

gboolean aj_secrets_is_api_host(const AjSecrets *secrets, const AjConnection *connection)
{
    for (guint i = 0; connection->name != NULL && i < secrets->api_hosts->len; i++)
        if (leads_to(connection, &g_array_index(secrets->api_hosts, AjSecretHost, i)))
            return TRUE;
    return FALSE;
}

void aj_secrets_fill_order(const AjSecrets *secrets, const AjConnection *connection,
                           AjKeeperMessage *order)
{
    const char *server = connection->name;

    for (guint i = 0; i < secrets->hosts->len; i++) {
        const GArray *hosts = secrets->hosts->pdata[i];

        for (guint j = 0; j < hosts->len; j++) {
            const AjSecretHost *host = &g_array_index(hosts, AjSecretHost, j);

            if (!leads_to(connection, host))
                continue;
            if (server == NULL)
                server = host->destination.name;
            /* Sites such as a.localhost and b.localhost can share a port, but not their secrets. */
            if (connection->name == NULL && !aj_hostname_is_same(server, host->destination.name))
                continue;
            order->secrets |= G_GUINT64_CONSTANT(1) << i;
            order->plain_secrets |= (guint64)host->is_plain << i;
        }
    }
    g_strlcpy(order->text, server != NULL ? server : "", sizeof order->text);
}
