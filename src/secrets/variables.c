#include "secrets/variables.h"

#include "common/error.h"
#include "plan/environment.h"
#include "plan/host_program.h"
#include "plan/secret_sources.h"
#include "secrets/table.h"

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

static gboolean add_secret(const AjPlan *plan, const AjSecretSource *source, AjRunInputs *inputs,
                           GError **error)
{
    const AjRule *rule = source->rule;
    g_autofree char *value = source->command != NULL ? run_command(plan, source, error)
                                                     : aj_secret_from_environment(plan, rule);

    if (value == NULL || !aj_secret_check_value(rule, value, error))
        return FALSE;
    if (*value == '\0')
        return TRUE;

    g_autofree char *placeholder = aj_secret_make_placeholder(value);
    if (placeholder == NULL)
        return aj_fail_errno(error, "cannot make a placeholder");

    aj_environment_set(&inputs->environment, rule->subject, placeholder);
    aj_secret_table_put(inputs->secrets,
                        &(AjSecret){ rule->subject, NULL, placeholder, value, rule->value, NULL });
    return TRUE;
}

gboolean aj_secret_variables_gather(const AjPlan *plan, AjRunInputs *inputs, GError **error)
{
    for (guint i = 0; i < plan->secrets->len; i++)
        if (!add_secret(plan, plan->secrets->pdata[i], inputs, error))
            return FALSE;
    return TRUE;
}
