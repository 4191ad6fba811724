#include "plan/environment.h"

#include "common/error.h"
#include "common/text.h"
#include "host/loopback.h"
#include "policy/lookup.h"
#include "policy/secret_names.h"
#include "policy/secrets.h"
#include "protocol/browser_protocol.h"

/*
 * The host's value would be wrong in the jail, so only a rule for this exact name overrides ours.
 */
static void set_default(GHashTable *values, const AjPolicy *policy, const char *name,
                        const char *value)
{
    const AjRule *rule = aj_policy_variable_rule(policy, name);

    if (rule == NULL || strcmp(rule->subject, name) != 0)
        g_hash_table_replace(values, g_strdup(name), (gpointer)value);
}

static void add_entry(gpointer name, gpointer value, gpointer entries)
{
    g_ptr_array_add(entries, g_strconcat(name, "=", value, NULL));
}

/* A flag is no secret, and neither is the path of a key's file. */
static gboolean looks_secret(const char *name, const char *value)
{
    return aj_name_looks_secret(name) &&
           !aj_text_matches("(?i)|[01]|true|false|yes|no|on|off|/.*\\.(pem|key|json)", value);
}

/*
 * A built-in wildcard is meant for settings, and passes no secret. One of the user's passes all
 * that it matches. A variable under [secrets] is dealt with in secret_sources.c, and a secret
 * inside a value in secrets/passed_values.c.
 */
static gboolean passes(const AjPolicy *policy, const char *name, const char *value,
                       GPtrArray *warnings)
{
    const AjRule *rule = aj_policy_variable_rule(policy, name);

    if (rule == NULL || rule->verdict != AJ_VERDICT_PASS)
        return FALSE;
    if (!aj_rule_is_built_in(rule) || strchr(rule->subject, '*') == NULL ||
        aj_secret_find(policy, name) != NULL || !looks_secret(name, value))
        return TRUE;

    const AjRule *users = aj_policy_users_variable_rule(policy, name);
    if (users != NULL && users->verdict == AJ_VERDICT_PASS)
        return TRUE;
    g_ptr_array_add(
        warnings, g_strdup_printf("%s is withheld, since it seems to hold a secret; to give it to "
                                  "the jail, add '%s = pass' under [environment] (or 'drop', to "
                                  "end this warning)",
                                  name, name));
    return FALSE;
}

GStrv aj_environment_build(const AjPolicy *policy, const char *runtime_directory,
                           GPtrArray *warnings)
{
    const AjContext *context = policy->context;
    const GPtrArray *rules = policy->rules[AJ_SECTION_ENVIRONMENT];
    g_autoptr(GHashTable) values = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (char **entry = context->environment; *entry != NULL; entry++) {
        gsize length = strcspn(*entry, "=");
        g_autofree char *name = g_strndup(*entry, length);

        if ((*entry)[length] == '=' && passes(policy, name, *entry + length + 1, warnings))
            g_hash_table_replace(values, g_steal_pointer(&name), *entry + length + 1);
    }

    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (rule->verdict == AJ_VERDICT_SET)
            g_hash_table_replace(values, g_strdup(rule->subject), rule->value);
    }

    set_default(values, policy, "BROWSER", AJ_OPENER);
    set_default(values, policy, "HOME", context->home);
    set_default(values, policy, "PWD", context->directory);
    set_default(values, policy, "TMPDIR", "/tmp");
    set_default(values, policy, "XDG_RUNTIME_DIR", runtime_directory);

    GPtrArray *entries = g_ptr_array_new();
    g_hash_table_foreach(values, add_entry, entries);
    g_ptr_array_sort(entries, aj_text_compare_indirect);
    g_ptr_array_add(entries, NULL);
    return (GStrv)g_ptr_array_free(entries, FALSE);
}

void aj_environment_set(GStrv *environment, const char *name, const char *value)
{
    *environment = g_environ_setenv(*environment, name, value, TRUE);
}

void aj_environment_add_to_path(GStrv *environment, const char *directory, gboolean at_start)
{
    const char *path = g_environ_getenv(*environment, "PATH");

    if (path == NULL)
        return;

    g_autofree char *longer =
        g_strjoin(":", at_start ? directory : path, at_start ? path : directory, NULL);
    aj_environment_set(environment, "PATH", longer);
}

gboolean aj_environment_add_git_setting(GStrv *environment, const char *key, const char *value,
                                        GError **error)
{
    const char *text = g_environ_getenv(*environment, "GIT_CONFIG_COUNT");
    guint64 count = 0;

    /* git reads an empty count as 0. */
    if (text != NULL && *text != '\0' &&
        !g_ascii_string_to_unsigned(text, 10, 0, G_MAXINT - 1, &count, NULL))
        return aj_fail(error,
                       "cannot set git's %s, since the jail's GIT_CONFIG_COUNT is not a number; "
                       "correct it, or leave it out",
                       key);

    g_autofree char *key_name = g_strdup_printf("GIT_CONFIG_KEY_%u", (guint)count);
    g_autofree char *value_name = g_strdup_printf("GIT_CONFIG_VALUE_%u", (guint)count);
    g_autofree char *new_count = g_strdup_printf("%u", (guint)count + 1);

    aj_environment_set(environment, key_name, key);
    aj_environment_set(environment, value_name, value);
    aj_environment_set(environment, "GIT_CONFIG_COUNT", new_count);
    return TRUE;
}

GStrv aj_environment_add_proxy(GStrv environment)
{
    static const char loopback[] = "localhost,127.0.0.1,::1";
    static const char *const settings[][2] = {
        { "HTTPS_PROXY", AJ_PROXY_URL }, { "https_proxy", AJ_PROXY_URL },
        { "HTTP_PROXY", AJ_PROXY_URL },  { "http_proxy", AJ_PROXY_URL },
        { "NO_PROXY", loopback },        { "no_proxy", loopback },
        { "NODE_USE_ENV_PROXY", "1" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(settings); i++)
        aj_environment_set(&environment, settings[i][0], settings[i][1]);
    return environment;
}
