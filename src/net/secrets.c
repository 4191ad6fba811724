#include "net/secrets.h"

#include <sys/mman.h>
#include <sys/prctl.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/hostname.h"
#include "host/loopback.h"
#include "plan/secret_sources.h"
#include "plan/trust_files.h"
#include "policy/http.h"

static gboolean store_trust(AjSecrets *secrets, const char *roots, GError **error)
{
    secrets->trust = memfd_create("trust", MFD_CLOEXEC);
    return (secrets->trust >= 0 && aj_fd_write_all(secrets->trust, roots, strlen(roots) + 1)) ||
           aj_fail_errno(error, "cannot hand the trusted certificates to the keeper");
}

static gboolean has_secrets(const AjSecrets *secrets)
{
    return secrets->table->entries->len > 0 || secrets->logins->all->len > 0;
}

gboolean aj_secrets_shield(const AjSecrets *secrets, GError **error)
{
    return !has_secrets(secrets) || prctl(PR_SET_DUMPABLE, 0) == 0 ||
           aj_fail_errno(error, "cannot shield the secrets");
}

/* A secret that has no host yet counts too, since a grant can give it one. */
static gboolean needs_keeper(const AjSecrets *secrets, const AjPolicy *policy)
{
    return aj_policy_number(policy, AJ_SETTING_NETWORK) == AJ_NETWORK_ALLOWLIST &&
           (has_secrets(secrets) || secrets->api_hosts->len > 0 ||
            policy->rules[AJ_SECTION_HTTP]->len > 0 ||
            aj_policy_number(policy, AJ_SETTING_EXPECT_GRANTS));
}

static gboolean has_remote_host(const GArray *hosts)
{
    for (guint i = 0; i < hosts->len; i++)
        if (!aj_secret_host_is_local(&g_array_index(hosts, AjSecretHost, i)))
            return TRUE;
    return FALSE;
}

/* Whether the keeper is sure to need root certificates. A gateway on this machine needs none. */
static gboolean needs_roots(const AjPlan *plan, const AjSecretTable *table, const AjLogins *logins)
{
    g_autoptr(GArray) api_hosts = aj_secret_api_hosts(plan);

    if (aj_policy_number(plan->policy, AJ_SETTING_NETWORK) != AJ_NETWORK_ALLOWLIST)
        return FALSE;
    for (guint i = 0; i < plan->secrets->len; i++)
        if (has_remote_host(((const AjSecretSource *)plan->secrets->pdata[i])->hosts))
            return TRUE;
    for (guint i = 0; i < table->entries->len; i++)
        if (has_remote_host(((const AjSecretEntry *)table->entries->pdata[i])->hosts))
            return TRUE;
    return logins->all->len > 0 || api_hosts->len > 0 ||
           plan->policy->rules[AJ_SECTION_HTTP]->len > 0;
}

gboolean aj_secrets_check_roots(const AjPlan *plan, const AjLogins *logins, AjRunInputs *inputs,
                                GError **error)
{
    g_autofree char *roots =
        needs_roots(plan, inputs->secrets, logins) ? aj_trust_files_read(plan, inputs) : NULL;

    return roots == NULL || aj_trust_files_check(roots, error);
}

gboolean aj_secrets_init(AjSecrets *secrets, const AjPlan *plan, AjRunInputs *inputs,
                         GError **error)
{
    *secrets =
        (AjSecrets){ inputs->secrets, inputs->logins, inputs, aj_secret_api_hosts(plan), -1 };
    if (!aj_secrets_shield(secrets, error))
        return FALSE;
    if (!needs_keeper(secrets, plan->policy))
        return TRUE;

    g_autofree char *roots = aj_trust_files_read(plan, inputs);
    return (!needs_roots(plan, secrets->table, secrets->logins) ||
            aj_trust_files_check(roots, error)) &&
           store_trust(secrets, roots, error);
}

gboolean aj_secrets_init_empty(AjSecrets *secrets, GError **error)
{
    *secrets = (AjSecrets){ .trust = -1 };
    return aj_trust_files_check(NULL, error) && store_trust(secrets, "", error);
}

void aj_secrets_clear(AjSecrets *secrets)
{
    g_clear_pointer(&secrets->api_hosts, g_array_unref);
    aj_fd_clear(&secrets->trust);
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

static gboolean is_bound(const AjSecrets *secrets, const AjSecretHost *host,
                         const AjConnection *connection)
{
    const char *name = host->destination.name;

    /* Sites such as a.localhost and b.localhost can share a port, but not their secrets. */
    return leads_to(connection, host) &&
           aj_secret_host_published_port(secrets->logins->policy, host) == 0 &&
           (connection->name != NULL || connection->site == NULL ||
            aj_hostname_is_same(connection->site, name));
}

static void add_header(AjKeeperMessage *order, const char *header)
{
    static const char name_characters[] = G_CSET_a_2_z G_CSET_DIGITS "-";
    g_autofree char *name = g_strdelimit(g_ascii_strdown(header, -1), "_", '-');

    if (*name == '\0' || name[strspn(name, name_characters)] != '\0')
        return;
    g_strlcat(order->header, name, sizeof order->header);
    g_strlcat(order->header, " ", sizeof order->header);
}

/* If the connection leads to `host`, records that on it and returns TRUE. */
static gboolean note_host(const AjSecrets *secrets, const AjSecretHost *host,
                          AjConnection *connection)
{
    if (!is_bound(secrets, host, connection))
        return FALSE;
    if (connection->site == NULL)
        connection->site = g_strdup(host->destination.name);
    connection->has_plain_secret |= host->is_plain;
    return TRUE;
}

/* The keeper must see each request to a token endpoint. */
static void add_endpoints(const AjSecrets *secrets, const AjLogin *login, AjConnection *connection,
                          AjKeeperMessage *order)
{
    for (guint i = 0; i < login->endpoints->len; i++)
        if (note_host(secrets, &g_array_index(login->endpoints, AjSecretHost, i), connection))
            order->has_rules = TRUE;
}

gboolean aj_secrets_fill_order(const AjSecrets *secrets, AjConnection *connection,
                               AjKeeperMessage *order)
{
    const GPtrArray *entries = secrets->table->entries;

    for (guint i = 0; i < entries->len; i++) {
        const AjSecretEntry *entry = entries->pdata[i];

        for (guint j = 0; j < entry->hosts->len; j++) {
            const AjSecretHost *host = &g_array_index(entry->hosts, AjSecretHost, j);

            if (!note_host(secrets, host, connection))
                continue;
            if (entry->secret.header != NULL)
                add_header(order, entry->secret.header);
            order->has_rules |= host->path != NULL;
        }
    }
    for (guint i = 0; i < secrets->logins->all->len; i++)
        add_endpoints(secrets, secrets->logins->all->pdata[i], connection, order);

    const char *server = connection->name != NULL ? connection->name : connection->site;
    g_strlcpy(order->text, server != NULL ? server : "", sizeof order->text);
    return connection->site != NULL;
}

char *aj_secrets_list_bound(const AjSecrets *secrets, const AjConnection *connection)
{
    const GPtrArray *entries = secrets->table->entries;
    GString *list = g_string_new(NULL);

    for (guint i = 0; i < entries->len; i++) {
        const AjSecretEntry *entry = entries->pdata[i];

        for (guint j = 0; j < entry->hosts->len; j++) {
            const AjSecretHost *host = &g_array_index(entry->hosts, AjSecretHost, j);

            if (is_bound(secrets, host, connection))
                g_string_append_printf(list, "%s %s\n", entry->secret.placeholder,
                                       host->is_plain ? "http" : "https");
        }
    }
    return g_string_free(list, FALSE);
}

gboolean aj_secrets_may_send(const AjSecrets *secrets, const AjSecretEntry *entry,
                             const AjConnection *connection, gboolean is_tls, const char *path)
{
    for (guint i = 0; i < entry->hosts->len; i++) {
        const AjSecretHost *host = &g_array_index(entry->hosts, AjSecretHost, i);

        if (is_bound(secrets, host, connection) &&
            (is_tls || (host->is_plain && connection->has_plain_secret)) &&
            (host->path == NULL || (*path != '\0' && aj_http_path_matches(host->path, path))))
            return TRUE;
    }
    return FALSE;
}

const AjSecretHost *aj_secrets_find_endpoint(const AjSecrets *secrets, const AjLogin *login,
                                             const AjConnection *connection, const char *path)
{
    for (guint i = 0; connection->site != NULL && i < login->endpoints->len; i++) {
        const AjSecretHost *host = &g_array_index(login->endpoints, AjSecretHost, i);

        if (is_bound(secrets, host, connection) &&
            (!host->is_plain || connection->has_plain_secret) &&
            (host->path == NULL || aj_http_path_resembles(host->path, path)))
            return host;
    }
    return NULL;
}

const AjLogin *aj_secrets_find_login(const AjSecrets *secrets, const AjConnection *connection,
                                     const char *path)
{
    const AjLogin *found = NULL;

    for (guint i = 0; i < secrets->logins->all->len; i++) {
        const AjLogin *login = secrets->logins->all->pdata[i];
        const AjSecretHost *endpoint = aj_secrets_find_endpoint(secrets, login, connection, path);

        if (endpoint != NULL && endpoint->path != NULL)
            return login;
        if (endpoint != NULL && found == NULL)
            found = login;
    }
    return found;
}
