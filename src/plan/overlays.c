#include "plan/overlays.h"

#include <unistd.h>

#include "common/error.h"
#include "common/path.h"

#define CURE "or run without --review"

/* overlayfs cannot copy up a file whose owner or group is unmapped in the user namespace. */
static gboolean check_owner(const char *root, GError **error)
{
    struct stat status;

    if (stat(root, &status) < 0)
        return aj_fail_errno(error, "cannot look at %s", root);
    return (status.st_uid == geteuid() && status.st_gid == getegid()) ||
           aj_fail(error,
                   "a review can change only files of your own user and primary group, and %s is "
                   "not such a one; use chown, chgrp or newgrp, " CURE,
                   root);
}

gboolean aj_overlays_choose(AjPlan *plan, GError **error)
{
    const char *project = plan->policy->context->project;
    const char *common = plan->repository.common_directory;

    if (aj_policy_number(plan->policy, AJ_SETTING_WORKSPACE) != AJ_WORKSPACE_REVIEW)
        return TRUE;
    if (!(plan->features & AJ_HAS_MOUNTS))
        return aj_fail(error, "a review is an overlay, which cannot be mounted without "
                              "namespaces; allow them (see agentjail doctor), " CURE);

    const AjGrant *around = common == NULL ? NULL : aj_file_map_lookup(plan->files, common);
    gboolean has_outside_repository = around != NULL && around->verdict == AJ_VERDICT_WRITE &&
                                      aj_path_beneath(common, project) == NULL;

    if (!has_outside_repository || aj_path_beneath(project, common) == NULL)
        g_ptr_array_add(plan->overlaid, (gpointer)project);
    if (has_outside_repository) {
        g_ptr_array_add(plan->overlaid, (gpointer)common);
        aj_file_map_split_grant(plan->files, common, "the project's repository");
    }

    for (guint i = 0; i < plan->overlaid->len; i++)
        if (!check_owner(plan->overlaid->pdata[i], error))
            return FALSE;
    return TRUE;
}
