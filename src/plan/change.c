#include "plan/change.h"

#include "plan/file_change.h"
#include "plan/secret_sources.h"
#include "plan/ssh_grants.h"
#include "plan/stand_ins.h"
#include "policy/change.h"

static AjPlan *share_parts(const AjPlan *old, const AjPolicy *policy)
{
    AjPlan *plan = g_memdup2(old, sizeof *old);

    plan->policy = policy;
    plan->warnings = g_ptr_array_new_with_free_func(g_free);
    plan->files = g_rc_box_acquire(old->files);
    plan->layout = g_rc_box_acquire(old->layout);
    plan->git_masks = old->git_masks == NULL ? NULL : g_rc_box_acquire(old->git_masks);
    g_ptr_array_ref(plan->overlaid);
    g_ptr_array_ref(plan->secret_git_configs);
    g_ptr_array_ref(plan->secrets);
    g_ptr_array_ref(plan->skipped_secrets);
    return plan;
}

const AjPlan *aj_plan_change(const AjPlan *old, const AjPolicy *policy, GError **error)
{
    AjPlan *plan = share_parts(old, policy);
    /* The SSH agent comes with a copy of known_hosts. */
    gboolean changes_files = aj_policy_differs(policy, old->policy, AJ_SECTION_FILESYSTEM) ||
                             aj_ssh_agent_is_lent(plan) != aj_ssh_agent_is_lent(old);

    if ((!changes_files || aj_file_change_plan(plan, old, error)) &&
        aj_secret_sources_change(plan, old, error) && aj_stand_ins_check_change(plan, old, error) &&
        aj_ssh_grants_check_change(plan, error))
        return plan;
    aj_plan_free(plan);
    return NULL;
}
