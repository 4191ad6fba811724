#include "plan/caches.h"

#include "common/path.h"
#include "common/tree.h"
#include "plan/ancestors.h"
#include "policy/expand.h"

/*
 * The caches lie in the main checkout's kept home, so that one needs no mounts for itself. With
 * worktrees it gets them too, since its jail could otherwise remove a directory that they use.
 */
static gboolean has_worktrees(const AjPlan *plan)
{
    const AjContext *context = plan->policy->context;
    const char *common = plan->repository.common_directory;

    return strcmp(context->project, context->repository) != 0 ||
           (common != NULL && aj_tree_has(common, "worktrees"));
}

void aj_caches_find(AjPlan *plan)
{
    const AjPolicy *policy = plan->policy;

    if (aj_policy_number(policy, AJ_SETTING_HOME) != AJ_HOME_PERSISTENT ||
        !(plan->features & AJ_HAS_MOUNTS) || !has_worktrees(plan))
        return;

    g_auto(GStrv) settings = aj_setting_split(aj_policy_setting(policy, AJ_SETTING_CACHES));
    for (char **setting = settings; *setting != NULL; setting++) {
        g_autofree char *path = aj_plan_expand_in_home(plan, *setting);

        /* A copy is made in the project's own home, where the mount would cover it. */
        if (path != NULL && aj_path_beneath(plan->files->home, path) == NULL &&
            !aj_holds_a_copy(plan->files, path))
            g_ptr_array_add(plan->caches, g_steal_pointer(&path));
    }
}
