#include "secrets/binding.h"

#include "common/error.h"
#include "common/text.h"
#include "plan/secret_sources.h"

/* Such a port leads into the jail, whose server would then get the secret. */
static gboolean is_published(const AjPolicy *policy, guint16 port)
{
    const GPtrArray *ports = policy->rules[AJ_SECTION_PORTS];

    for (guint i = 0; port != AJ_PORT_WEB && i < ports->len; i++)
        if (((const AjRule *)ports->pdata[i])->destination.port == port)
            return TRUE;
    return FALSE;
}

/* Returns the one host of an HTTP URL, or NULL. Only localhost gets a secret without TLS. */
static char *host_of(const AjPolicy *policy, const char *url)
{
    static const char pattern[] = "(?is)(https?:|wss?:)?//([^/?#]*@)?([-\\w.]+|\\[[\\da-f:]+\\])"
                                  "(:\\d+)?([/?#].*)?";

    if (!aj_text_matches(pattern, url))
        return NULL;

    const char *start = strstr(url, "//") + 2;
    g_autofree char *authority = g_strndup(start, strcspn(start, "/?#"));
    const char *server = strchr(authority, '@') != NULL ? strrchr(authority, '@') + 1 : authority;
    g_autofree char *plain = g_strconcat("http://", server, NULL);
    g_autoptr(GArray) hosts = aj_secret_hosts_parse(plain);
    gboolean has_tls = *url != '/' && g_ascii_tolower(start[-4]) == 's';

    if (hosts->len != 1)
        return NULL;

    const AjSecretHost *host = &g_array_index(hosts, AjSecretHost, 0);
    if (!aj_secret_host_is_local(host))
        return has_tls || *url == '/' ? g_strdup(server) : NULL;
    if (is_published(policy, host->destination.port))
        return NULL;
    return g_strdup(has_tls ? server : plain);
}

char *aj_secret_find_hosts(const AjPolicy *policy, const AjSecret *secret)
{
    g_autofree char *variable = aj_secret_rule_name(secret->key);
    const AjRule *rule = aj_secret_find(policy, variable);
    g_autofree char *host = host_of(policy, secret->url);

    /* Many servers have a key such as Authorization, and a line for one must not take all. */
    if (rule != NULL && !aj_rule_is_built_in(rule) &&
        (host == NULL || strpbrk(variable, G_CSET_a_2_z) == NULL))
        return g_strdup(rule->value);
    if (*secret->url != '\0')
        return g_steal_pointer(&host);
    if (rule != NULL)
        return g_strdup(rule->value);
    return *secret->key == '\0' ? NULL : aj_secret_known_hosts(policy, secret->name, secret->key);
}

void aj_secret_table_rebind(AjSecretTable *table, const AjPolicy *policy)
{
    for (guint i = 0; i < table->entries->len; i++) {
        AjSecretEntry *entry = table->entries->pdata[i];

        if (entry->secret.key == NULL)
            continue;

        g_autofree char *hosts = aj_secret_find_hosts(policy, &entry->secret);
        aj_secret_entry_bind(entry, hosts);
    }
}

void aj_secret_table_leave_to_user(AjSecretTable *table, const AjPolicy *policy, const char *source)
{
    for (guint i = 0; i < table->entries->len; i++) {
        AjSecretEntry *entry = table->entries->pdata[i];

        if (entry->secret.key == NULL || g_strcmp0(entry->secret.source, source) != 0)
            continue;
        g_free((char *)entry->secret.url);
        entry->secret.url = g_strdup("nowhere");

        g_autofree char *hosts = aj_secret_find_hosts(policy, &entry->secret);
        aj_secret_entry_bind(entry, hosts);
    }
}

static gboolean is_named(const AjSecret *secret, const AjRule *rule)
{
    g_autofree char *name = secret->key != NULL ? aj_secret_rule_name(secret->key) : NULL;

    return strcmp(name != NULL ? name : secret->name, rule->subject) == 0;
}

gboolean aj_secret_rule_binds(const AjSecretTable *table, const AjRule *rule)
{
    for (guint i = 0; i < table->entries->len; i++) {
        const AjSecret *secret = &((const AjSecretEntry *)table->entries->pdata[i])->secret;

        /* A login's own hosts come before the rule's. */
        if (is_named(secret, rule) && secret->hosts != NULL &&
            g_str_has_suffix(secret->hosts, rule->value))
            return TRUE;
    }
    return FALSE;
}

static gboolean has_only_placeholders(const AjPlan *plan, const AjSecretTable *table,
                                      const AjRule *rule)
{
    gboolean is_redacted = FALSE;
    gboolean is_variable = FALSE;

    for (guint i = 0; i < table->entries->len; i++) {
        const AjSecretEntry *entry = table->entries->pdata[i];

        if (!is_named(&entry->secret, rule))
            continue;
        /* Only the user says where a login goes. A variable with no host has been revoked. */
        if (entry->secret.is_variable ? entry->hosts->len == 0 : entry->secret.key == NULL)
            return FALSE;
        *(entry->secret.is_variable ? &is_variable : &is_redacted) = TRUE;
    }
    /* A jail can add any name to a redacted file, and the rule would run that name's command. */
    return is_variable || (is_redacted && aj_secret_command(plan->policy, rule) == NULL);
}

gboolean aj_secret_rule_takes_value(const AjPlan *plan, const AjSecretTable *table,
                                    const AjRule *rule)
{
    g_autofree char *on_host = aj_secret_from_environment(plan, rule);

    for (guint i = 0; i < table->entries->len; i++) {
        const AjSecret *secret = &((const AjSecretEntry *)table->entries->pdata[i])->secret;

        if (secret->is_variable && is_named(secret, rule))
            return FALSE;
    }
    return on_host != NULL;
}

gboolean aj_secret_check_requestable(const AjPlan *plan, const AjSecretTable *table,
                                     const AjRule *rule, GError **error)
{
    static const char cure[] = "ask the user to run agentjail grant outside";

    if (aj_secret_is_command(rule))
        return aj_fail(error, "a jail cannot ask for a secret's command; %s", cure);
    if (strstr(rule->value, "http://") != NULL)
        return aj_fail(error, "a jail cannot ask to send a secret without TLS; %s", cure);
    return has_only_placeholders(plan, table, rule) ||
           aj_fail(error,
                   "a jail cannot ask for %s, but only for a placeholder of its own that is no "
                   "login (see agentjail explain); %s",
                   rule->subject, cure);
}
