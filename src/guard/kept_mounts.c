#include "guard/kept_mounts.h"

#include <fcntl.h>

#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"

enum {
    /* The bound is for a jail that goes on removing them. */
    MAX_ROUNDS = 5,
};

static gboolean is_kept(const AjPlan *plan, const AjMount *mount)
{
    return mount->container != NULL && mount->container->kind == AJ_MOUNT_PRIVATE &&
           mount->kind != AJ_MOUNT_LINK &&
           (mount->container->is_cache ||
            aj_policy_number(plan->policy, AJ_SETTING_HOME) == AJ_HOME_PERSISTENT);
}

gboolean aj_kept_mounts_have_name(const AjPlan *plan, const char *name)
{
    gsize length = strlen(name);

    for (guint i = 0; i < plan->layout->mounts->len; i++) {
        const AjMount *mount = plan->layout->mounts->pdata[i];

        if (!is_kept(plan, mount))
            continue;
        for (const char *slash = mount->path + strlen(mount->container->path); *slash != '\0';
             slash = strchrnul(slash + 1, '/'))
            if (strncmp(slash + 1, name, length) == 0 && strchr("/", slash[1 + length]) != NULL)
                return TRUE;
    }
    return FALSE;
}

static void watch_above(const AjMount *mount, int root, AjDirectoryWatch *watch)
{
    g_autofree char *each = g_strdup(mount->path);

    while (strcmp(each, mount->container->path) != 0 && aj_path_pop(each)) {
        aj_autofd int directory = aj_tree_open(root, each + 1, O_PATH | O_DIRECTORY);

        if (directory >= 0)
            aj_directory_watch_require_removals(watch, directory);
    }
}

static void restore(AjLiveMounts *live, const AjPlan *plan, const GPtrArray *added,
                    const AjMount *mount, AjReportFunc report)
{
    g_autoptr(GPtrArray) wanted = g_ptr_array_new();
    g_autoptr(GError) error = NULL;

    g_ptr_array_extend(wanted, plan->layout->mounts, NULL, NULL);
    g_ptr_array_extend(wanted, (GPtrArray *)added, NULL, NULL);
    if (aj_live_mounts_restore(live, plan, wanted, mount, &error))
        return;

    g_autofree char *what = g_strdup_printf(
        "is gone from the jail, since its place in the kept home was removed: %s", error->message);
    report.tell(mount->path, what, report.data);
}

void aj_kept_mounts_check(AjLiveMounts *live, const AjPlan *plan, const GPtrArray *added, int root,
                          AjDirectoryWatch *watch, AjReportFunc report)
{
    gboolean has_restored = TRUE;

    /* Putting a mount back may make new directories, which need watches too. */
    for (int round = 0; has_restored && round < MAX_ROUNDS; round++) {
        has_restored = FALSE;
        for (guint i = 0; i < plan->layout->mounts->len; i++) {
            const AjMount *mount = plan->layout->mounts->pdata[i];

            if (!is_kept(plan, mount))
                continue;
            watch_above(mount, root, watch);
            if (!aj_live_mounts_is_lost(live, mount))
                continue;
            restore(live, plan, added, mount, report);
            has_restored = TRUE;
        }
    }
}
