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

static void add_domains(GHashTable *domains, const GArray *hosts)
{
    for (guint i = 0; i < hosts->len; i++) {
        const char *name = g_array_index(hosts, AjSecretHost, i).destination.name;

        g_hash_table_add(domains, g_strdup(name));
        for (const char *const *other = aj_localhost_spellings; *other != NULL; other++)
            if (aj_hostname_is_same(name, *other))
                g_hash_table_add(domains, g_strdup(*other));
    }
}

static void list_domains(AjSecrets *secrets, const AjPolicy *policy)
{
    const GPtrArray *entries = secrets->table->entries;
    const GPtrArray *http = policy->rules[AJ_SECTION_HTTP];

    for (guint i = 0; i < entries->len; i++)
        add_domains(secrets->domains, ((const AjSecretEntry *)entries->pdata[i])->hosts);
    for (guint i = 0; i < secrets->logins->all->len; i++) {
        const AjLogin *login = secrets->logins->all->pdata[i];

        add_domains(secrets->domains, login->hosts);
        add_domains(secrets->domains, login->endpoints);
    }
    for (guint i = 0; i < http->len; i++)
        g_hash_table_add(secrets->domains,
                         g_strdup(((const AjRule *)http->pdata[i])->destination.name));
    add_domains(secrets->domains, secrets->api_hosts);
}

/* Consumes the floating reference of `content`. */
static gboolean store_trust(AjSecrets *secrets, GVariant *content, GError **error)
{
    g_autoptr(GVariant) held = g_variant_ref_sink(content);

    secrets->trust = memfd_create("trust", MFD_CLOEXEC);
    return (secrets->trust >= 0 && aj_fd_put_variant(secrets->trust, held)) ||
           aj_fail_errno(error, "cannot hand the trusted certificates to the keeper");
}

gboolean aj_secrets_init(AjSecrets *secrets, const AjPlan *plan, AjRunInputs *inputs,
                         GError **error)
{
    *secrets = (AjSecrets){ inputs->secrets, inputs->logins, aj_secret_api_hosts(plan),
                            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL), -1 };
    /* No core file and no other process of the user's may see the secrets. This is never undone. */
    if ((secrets->table->entries->len > 0 || secrets->logins->all->len > 0) &&
        prctl(PR_SET_DUMPABLE, 0) < 0)
        return aj_fail_errno(error, "cannot shield the secrets");

    if (aj_policy_number(plan->policy, AJ_SETTING_NETWORK) != AJ_NETWORK_HOST)
        list_domains(secrets, plan->policy);
    if (g_hash_table_size(secrets->domains) == 0)
        return TRUE;

    g_autofree char *roots = aj_trust_files_read(plan, inputs);
    g_autofree gpointer *names = g_hash_table_get_keys_as_array(secrets->domains, NULL);
    return store_trust(secrets, g_variant_new("(s^as)", roots, names), error);
}

gboolean aj_secrets_init_empty(AjSecrets *secrets, GError **error)
{
    *secrets = (AjSecrets){ .trust = -1 };
    return store_trust(secrets, g_variant_new_parsed("('', @as [])"), error);
}

void aj_secrets_clear(AjSecrets *secrets)
{
    g_clear_pointer(&secrets->domains, g_hash_table_unref);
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
    return leads_to(connection, host) && g_hash_table_contains(secrets->domains, name) &&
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
