#include "policy/secrets.h"

#include <stdint.h>
#include <sys/random.h>

#include "common/error.h"
#include "policy/expand.h"
#include "policy/line.h"
#include "policy/lookup.h"

static gboolean read_command(const char *value, AjRule *rule, GError **error)
{
    g_auto(GStrv) words = NULL;

    if (rule->origin.layer != AJ_LAYER_CONFIG && rule->origin.layer != AJ_LAYER_OPTIONS)
        return aj_fail(error, "a secret's command runs outside the jail, so only you can name it; "
                              "move the line to your config.ini");
    if (!g_shell_parse_argv(value, NULL, &words, NULL))
        return aj_fail(error, "that is not a command; write it as in gh auth token");
    rule->value = g_strdup(value);
    return TRUE;
}

static gboolean add_host(const char *text, const AjContext *context, const AjRule *rule,
                         GString *hosts, GError **error)
{
    g_autofree char *expanded = NULL;
    g_auto(AjDestination) host = { 0 };

    /* The user trusts the file's text, so a variable could change the hosts unnoticed. */
    if (rule->origin.layer == AJ_LAYER_PROJECT && strchr(text, '$') != NULL)
        return aj_fail(error, "a project cannot name a secret's host by a variable; write it out");
    if (!aj_expand(text, context, 0, &expanded, error))
        return FALSE;
    if (expanded == NULL)
        return TRUE;
    if (!aj_destination_parse(expanded, *text == '$', &host, error))
        return FALSE;

    gboolean is_plain = g_ascii_strncasecmp(expanded, "http://", strlen("http://")) == 0;
    if ((is_plain || !aj_destination_is_named(&host)) && !aj_rule_is_built_in(rule))
        return aj_fail(error,
                       "a secret goes only over TLS, to a name or *.DOMAIN; for '%.80s', pass the "
                       "real value with --env",
                       text);

    g_autofree char *spelt = aj_destination_format(&host);
    g_string_append_printf(hosts, "%s%s%s", hosts->len > 0 ? ", " : "", is_plain ? "http://" : "",
                           spelt);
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

GArray *aj_secret_hosts(const AjRule *rule)
{
    g_auto(GStrv) items = aj_setting_split(rule);
    g_autoptr(GArray) hosts = g_array_new(FALSE, TRUE, sizeof(AjDestination));

    g_array_set_clear_func(hosts, (GDestroyNotify)aj_destination_clear);
    g_array_set_size(hosts, g_strv_length(items));
    for (guint i = 0; i < hosts->len; i++) {
        AjDestination *host = &g_array_index(hosts, AjDestination, i);

        if (strchr(items[i], '/') != NULL || !aj_destination_parse(items[i], FALSE, host, NULL) ||
            !aj_destination_is_named(host))
            return NULL;
    }
    return g_steal_pointer(&hosts);
}

const AjRule *aj_secret_command(const AjPolicy *policy, const AjRule *secret)
{
    const GPtrArray *rules = policy->rules[AJ_SECTION_SECRETS];
    g_autofree char *subject = g_strconcat(secret->subject, AJ_SECRET_COMMAND_SUFFIX, NULL);

    for (guint i = 0; i < rules->len; i++)
        if (strcmp(((const AjRule *)rules->pdata[i])->subject, subject) == 0)
            return rules->pdata[i];
    return NULL;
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
    /* Programs check their keys for these prefixes. A longer one comes before its own prefix. */
    static const char *const prefixes[] = {
        "sk-ant-api03-", "sk-ant-oat01-", "sk-ant-", "sk-proj-", "sk-or-v1-", "sk-",
        "github_pat_",   "ghp_",          "gho_",    "ghs_",     "ghu_",      "glpat-",
        "AIza",          "npm_",          "hf_",     "xoxb-",    "xoxp-",     "",
    };
    const char *const *prefix = prefixes;
    guint64 noise[2];

    while (!g_str_has_prefix(value, *prefix))
        prefix++;
    if (getrandom(noise, sizeof noise, 0) != sizeof noise)
        return NULL;
    /* Claude Code knows a key by its last 20 characters, and asks about each new one. */
    return g_strdup_printf("%s%016jx%016jxagentjailplaceholder", *prefix, (uintmax_t)noise[0],
                           (uintmax_t)noise[1]);
}
