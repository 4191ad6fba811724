#include "secrets/passed_values.h"

#include "common/error.h"
#include "common/json.h"
#include "plan/environment.h"
#include "policy/lookup.h"
#include "policy/secret_names.h"
#include "secrets/redact.h"
#include "secrets/start.h"

static gboolean is_object(const char *value)
{
    return value[strspn(value, " \t\r\n")] == '{';
}

/* A rule of the user's passes the real value. */
static gboolean needs_redacting(const AjPolicy *policy, const char *name, const char *value)
{
    if (!is_object(value) && !aj_name_holds_headers(name) &&
        (strchr(value, '@') == NULL || !aj_text_has_url_password(value)))
        return FALSE;

    const AjRule *rule = aj_policy_variable_rule(policy, name);
    const AjRule *users = aj_policy_users_variable_rule(policy, name);
    return rule != NULL && rule->verdict == AJ_VERDICT_PASS && aj_rule_is_built_in(rule) &&
           (users == NULL || users->verdict != AJ_VERDICT_PASS);
}

/* A value that is no JSON itself is redacted as the one member of an object. */
static char *redact_value(const AjPlan *plan, const char *name, const char *value,
                          AjSecretTable *found, GError **error)
{
    AjRedact *redact = aj_secrets_are_real(plan) ? aj_redact_unbound : aj_redact;
    g_autoptr(GString) text = g_string_new(value);
    g_autoptr(GString) redacted =
        is_object(value) ? redact(plan->policy, name, "json", text, found, NULL) : NULL;

    if (redacted != NULL)
        return g_strdup(redacted->str);

    aj_json_open(g_string_truncate(text, 0), NULL, '{');
    aj_json_string(text, name, value);
    aj_json_close(text, '}');
    redacted = redact(plan->policy, name, "json", text, found, error);
    if (redacted == NULL)
        return NULL;

    g_autoptr(GHashTable) members = aj_json_parse_flat(redacted->str);
    char *result = members == NULL ? NULL : g_strdup(g_hash_table_lookup(members, name));
    if (result == NULL)
        aj_fail(error, "it is not plain text");
    return result;
}

static gboolean redact_variable(const AjPlan *plan, const char *name, const char *value,
                                AjRunInputs *inputs, GPtrArray *warnings, GError **error)
{
    g_autoptr(AjSecretTable) found = aj_secret_table_new();
    g_autofree char *redacted = redact_value(plan, name, value, found, error);

    if (redacted == NULL) {
        g_prefix_error(error, "cannot look for secrets in %s: ", name);
        aj_error_add_cure(error, "pass it as it is with --env %s", name);
        return FALSE;
    }

    if (aj_secrets_are_real(plan))
        aj_secrets_warn_of_real(name, found, warnings);
    aj_environment_set(&inputs->environment, name, redacted);
    for (guint i = 0; i < found->entries->len; i++) {
        AjSecret secret = ((const AjSecretEntry *)found->entries->pdata[i])->secret;
        g_autofree char *whole_name = g_strconcat(name, ".", secret.name, NULL);

        secret.name = strcmp(secret.name, name) == 0 ? name : whole_name;
        secret.source = NULL;
        aj_secret_table_put(inputs->secrets, &secret);
    }
    return TRUE;
}

gboolean aj_passed_values_redact(const AjPlan *plan, AjRunInputs *inputs, GPtrArray *warnings,
                                 GError **error)
{
    for (char **entry = plan->environment; *entry != NULL; entry++) {
        const char *value = strchr(*entry, '=') + 1;
        g_autofree char *name = g_strndup(*entry, value - 1 - *entry);

        if (needs_redacting(plan->policy, name, value) &&
            !redact_variable(plan, name, value, inputs, warnings, error))
            return FALSE;
    }
    return TRUE;
}
