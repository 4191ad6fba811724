#include "plan/command.h"

#include "policy/expand.h"

GStrv aj_command_from_policy(const AjPolicy *policy, GError **error)
{
    const AjRule *rule = aj_policy_setting(policy, AJ_SETTING_COMMAND);
    g_autoptr(GStrvBuilder) command = g_strv_builder_new();
    g_auto(GStrv) words = NULL;

    if (!g_shell_parse_argv(rule->value, NULL, &words, error))
        return NULL;
    for (char **word = words; *word != NULL; word++) {
        g_autofree char *expanded = NULL;

        if (!aj_expand(*word, policy->context, AJ_EXPAND_KEEP_UNSET, &expanded, error))
            return NULL;
        g_strv_builder_add(command, expanded);
    }
    return g_strv_builder_end(command);
}
