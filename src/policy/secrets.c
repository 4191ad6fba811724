#include "policy/secrets.h"

#include <stdint.h>
#include <sys/random.h>

#include "common/error.h"
#include "policy/expand.h"
#include "policy/line.h"
#include "policy/lookup.h"
#include "policy/secret_names.h"

static gboolean read_command(const char *value, AjRule *rule, GError **error)
{
    g_auto(GStrv) words = NULL;

    if (rule->origin.layer != AJ_LAYER_CONFIG && rule->origin.layer != AJ_LAYER_GRANTS &&
        rule->origin.layer != AJ_LAYER_OPTIONS)
        return aj_fail(error, "a secret's command runs outside the jail, so only you can name it; "
                              "move the line to your config.ini");
    if (!g_shell_parse_argv(value, NULL, &words, NULL))
        return aj_fail(error, "that is not a command; write it as in gh auth token");
    rule->value = g_strdup(value);
    return TRUE;
}

static gboolean parse_host(const char *text, gboolean ignore_path, AjSecretHost *host,
                           GError **error)
{
    AjDestination *destination = &host->destination;

    host->is_plain = g_ascii_strncasecmp(text, "http://", strlen("http://")) == 0;
    if (!aj_destination_parse(text, ignore_path, destination, error))
        return FALSE;
    /* The server's certificate may have only the spelling that the user wrote. */
    if (destination->kind == AJ_HOST_LOCALHOST)
        destination->kind = destination->name != NULL ? AJ_HOST_NAME : AJ_HOST_PREFIX;
    if (destination->kind == AJ_HOST_PREFIX && destination->bits == 128)
        destination->name = aj_address_format(&destination->address);
    return destination->name != NULL ||
           aj_fail(error,
                   "a secret cannot go to all of '%.80s'; write a name, *.DOMAIN or one "
                   "address",
                   text);
}

static void clear_host(AjSecretHost *host)
{
    aj_destination_clear(&host->destination);
    g_clear_pointer(&host->path, g_free);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjSecretHost, clear_host)

static gboolean add_host(const char *text, const AjContext *context, const AjRule *rule,
                         GString *hosts, GError **error)
{
    g_autofree char *expanded = NULL;
    g_auto(AjSecretHost) host = { 0 };

    /* The user trusts the file's text, so a variable could change the hosts unnoticed. */
    if (rule->origin.layer == AJ_LAYER_PROJECT && strchr(text, '$') != NULL)
        return aj_fail(error, "a project cannot name a secret's host by a variable; write it out");
    if (!aj_expand(text, context, 0, &expanded, error))
        return FALSE;
    if (expanded == NULL)
        return TRUE;
    if (!parse_host(expanded, *text == '$', &host, error))
        return FALSE;
    /* Without TLS, the secret goes to whoever has that port or address on the user's network. */
    if (host.is_plain && rule->origin.layer == AJ_LAYER_PROJECT)
        return aj_fail(error, "a project cannot send a secret without TLS; use https, or move the "
                              "line to your config.ini");

    g_autofree char *spelt = aj_destination_format(&host.destination);
    g_string_append_printf(hosts, "%s%s%s", hosts->len > 0 ? ", " : "",
                           host.is_plain ? "http://" : "", spelt);
    return TRUE;
}

static gboolean read_hosts(const char *value, const AjContext *context, AjRule *rule,
                           GError **error)
{
    g_auto(GStrv) items = aj_line_split_list(value);
    g_autoptr(GString) hosts = g_string_new(NULL);

    for (char **item = items; *item != NULL; item++)
        if (!add_host(*item, context, rule, hosts, error))
            return FALSE;
    rule->value = g_strdup(hosts->str);
    return hosts->len > 0 ||
           aj_fail(error, "a secret needs its hosts; write it as in GH_TOKEN = api.github.com");
}

gboolean aj_secret_read(const char *subject, const char *value, const AjContext *context,
                        AjRule *rule, GError **error)
{
    const char *rest = subject + strspn(subject, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_");

    if (rest == subject || (*rest != '\0' && strcmp(rest, AJ_SECRET_COMMAND_SUFFIX) != 0))
        return aj_fail(error,
                       "'%.80s' is not a variable's name; write NAME = HOSTS or NAME.command = "
                       "COMMAND",
                       subject);
    rule->subject = g_strdup(subject);
    return *rest != '\0' ? read_command(value, rule, error)
                         : read_hosts(value, context, rule, error);
}

gboolean aj_secret_is_command(const AjRule *rule)
{
    return g_str_has_suffix(rule->subject, AJ_SECRET_COMMAND_SUFFIX);
}

gboolean aj_secret_check_api_hosts(const AjRule *rule, GError **error)
{
    g_auto(GStrv) items = aj_setting_split(rule);

    for (char **item = items; *item != NULL; item++) {
        g_auto(AjDestination) host = { 0 };

        if (!aj_destination_parse(*item, FALSE, &host, error))
            return FALSE;
        if (!aj_destination_is_named(&host))
            return aj_fail(error, "api-hosts cannot have '%.80s'; write a name or *.DOMAIN", *item);
    }
    return TRUE;
}

GArray *aj_secret_hosts_parse(const char *list)
{
    g_auto(GStrv) items = aj_line_split_list(list != NULL ? list : "");
    GArray *hosts = g_array_new(FALSE, TRUE, sizeof(AjSecretHost));

    g_array_set_clear_func(hosts, (GDestroyNotify)clear_host);
    for (char **item = items; *item != NULL; item++) {
        const char *scheme_end = strstr(*item, "://");
        const char *path = strchrnul(scheme_end != NULL ? scheme_end + strlen("://") : *item, '/');
        g_autofree char *server = g_strndup(*item, path - *item);
        AjSecretHost host = { .path = strlen(path) > 1 ? g_strdup(path) : NULL };

        if (parse_host(server, FALSE, &host, NULL))
            g_array_append_val(hosts, host);
        else
            clear_host(&host);
    }
    return hosts;
}

GArray *aj_secret_hosts(const AjRule *rule)
{
    return aj_secret_hosts_parse(rule != NULL ? rule->value : NULL);
}

gboolean aj_secret_check_known_hosts(const AjRule *rule, GError **error)
{
    g_auto(GStrv) items = aj_setting_split(rule);

    for (char **item = items; *item != NULL; item++) {
        const char *blank = strrchr(*item, ' ');
        g_auto(AjSecretHost) host = { 0 };

        if (blank == NULL || strchr(blank, '/') != NULL)
            return aj_fail(error,
                           "secret-hosts cannot have '%.80s'; write names and then one host, as in "
                           "HF_TOKEN huggingface.co",
                           *item);
        if (!parse_host(blank + 1, FALSE, &host, error))
            return FALSE;
    }
    return TRUE;
}

char *aj_secret_known_hosts(const AjPolicy *policy, const char *name, const char *key)
{
    g_auto(GStrv) items = aj_setting_split(aj_policy_setting(policy, AJ_SETTING_SECRET_HOSTS));
    GString *hosts = g_string_new(NULL);

    for (char **item = items; *item != NULL; item++) {
        char *host = strrchr(*item, ' ');

        *host++ = '\0';

        g_auto(GStrv) names = g_strsplit(*item, " ", -1);
        if (g_strv_contains((const char *const *)names, name) ||
            g_strv_contains((const char *const *)names, key))
            g_string_append_printf(hosts, "%s%s", hosts->len > 0 ? ", " : "", host);
    }
    return g_string_free(hosts, FALSE);
}

char *aj_secret_rule_name(const char *member)
{
    const char *dot = strrchr(member, '.');

    return g_strcanon(g_strdup(dot != NULL ? dot + 1 : member),
                      G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS, '_');
}

const AjRule *aj_secret_find(const AjPolicy *policy, const char *subject)
{
    const GPtrArray *rules = policy->rules[AJ_SECTION_SECRETS];

    for (guint i = 0; i < rules->len; i++)
        if (strcmp(((const AjRule *)rules->pdata[i])->subject, subject) == 0)
            return rules->pdata[i];
    return NULL;
}

const AjRule *aj_secret_command(const AjPolicy *policy, const AjRule *secret)
{
    g_autofree char *subject = g_strconcat(secret->subject, AJ_SECRET_COMMAND_SUFFIX, NULL);

    return aj_secret_find(policy, subject);
}

gboolean aj_secret_is_overridden(const AjPolicy *policy, const AjRule *secret)
{
    const AjRule *rule = aj_policy_variable_rule(policy, secret->subject);

    return rule != NULL && !aj_rule_is_built_in(rule) &&
           (aj_rule_is_built_in(secret) || rule->origin.layer > secret->origin.layer) &&
           (rule->verdict == AJ_VERDICT_DROP || strcmp(rule->subject, secret->subject) == 0);
}

char *aj_secret_make_placeholder(const char *value)
{
    /* Codex's access tokens begin with "at-", which is too common to mark a secret elsewhere. */
    gsize prefix = g_str_has_prefix(value, "at-") ? strlen("at-") : aj_secret_prefix_length(value);
    guint64 noise[2];

    if (getrandom(noise, sizeof noise, 0) != sizeof noise)
        return NULL;
    /* Claude Code knows a key by its last 20 characters, and asks about each new one. */
    return g_strdup_printf("%.*s%016jx%016jxagentjailplaceholder", (int)prefix, value,
                           (uintmax_t)noise[0], (uintmax_t)noise[1]);
}
