#include "plan/run_context.h"

#include "policy/lookup.h"

GPtrArray *aj_run_list_restrictions(const AjRunContext *run, const AjPolicy *old, AjSection section)
{
    GPtrArray *rules = aj_policy_list_new(run->plan->policy, old, section);

    for (guint i = rules->len; i-- > 0;)
        if (((const AjRule *)rules->pdata[i])->verdict == AJ_VERDICT_ALLOW)
            g_ptr_array_remove_index(rules, i);
    if (run->revoked != NULL && run->revoked->section == section &&
        run->revoked->verdict != AJ_VERDICT_DENY)
        g_ptr_array_add(rules, (gpointer)run->revoked);
    return rules;
}
