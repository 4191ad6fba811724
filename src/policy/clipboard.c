#include "policy/clipboard.h"

static const AjRule *find(const GPtrArray *rules)
{
    for (guint i = rules->len; i > 0; i--)
        if (strcmp(((const AjRule *)rules->pdata[i - 1])->subject, AJ_CLIPBOARD_SERVICE) == 0)
            return rules->pdata[i - 1];
    return NULL;
}

const AjRule *aj_clipboard_judge(const AjPolicy *policy)
{
    const AjRule *rule = find(policy->rules[AJ_SECTION_SERVICES]);
    const AjRule *answer = find(policy->answers[AJ_SECTION_SERVICES]);

    return rule != NULL && rule->verdict == AJ_VERDICT_ASK && answer != NULL ? answer : rule;
}
