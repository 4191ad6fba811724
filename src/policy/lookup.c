#include "policy/lookup.h"

#include "common/text.h"

static guint count_literal(const char *pattern)
{
    guint count = 0;

    for (; *pattern != '\0'; pattern++)
        count += *pattern != '*';
    return count;
}

static const AjRule *find_variable_rule(const AjPolicy *policy, const char *name,
                                        gboolean only_users)
{
    const GPtrArray *rules = policy->rules[AJ_SECTION_ENVIRONMENT];
    const AjRule *winner = NULL;
    guint winning = 0;

    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (only_users && aj_rule_is_built_in(rule))
            continue;
        if (strchr(rule->subject, '*') == NULL) {
            if (strcmp(rule->subject, name) == 0)
                return rule;
        } else if (aj_text_fits(rule->subject, name) &&
                   aj_rule_beats(rule, count_literal(rule->subject), winner, winning)) {
            winner = rule;
            winning = count_literal(rule->subject);
        }
    }
    return winner;
}

const AjRule *aj_policy_variable_rule(const AjPolicy *policy, const char *name)
{
    return find_variable_rule(policy, name, FALSE);
}

const AjRule *aj_policy_users_variable_rule(const AjPolicy *policy, const char *name)
{
    return find_variable_rule(policy, name, TRUE);
}

const AjRule *aj_policy_syscall_rule(const AjPolicy *policy, const AjSyscallGroup *group,
                                     const char *call)
{
    const GPtrArray *rules = policy->rules[AJ_SECTION_SYSCALLS];
    const AjRule *for_group = NULL;

    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (strcmp(rule->subject, call) == 0)
            return rule;
        if (strcmp(rule->subject, group->name) == 0)
            for_group = rule;
    }
    return for_group;
}

GPtrArray *aj_policy_list_new(const AjPolicy *policy, const AjPolicy *old, AjSection section)
{
    GPtrArray *rules = g_ptr_array_new();

    for (guint i = 0; i < policy->rules[section]->len; i++)
        if (!g_ptr_array_find(old->rules[section], policy->rules[section]->pdata[i], NULL))
            g_ptr_array_add(rules, policy->rules[section]->pdata[i]);
    return rules;
}
