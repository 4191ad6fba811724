#include "run/renamed_home.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/tree.h"
#include "plan/project_paths.h"
#include "store/homes.h"

/* A longer name is that of a subdirectory. */
static gboolean rename_entries(int directory, const char *from, const char *to)
{
    g_autoptr(GPtrArray) names = aj_tree_list(directory);

    for (guint i = 0; names != NULL && i < names->len; i++) {
        const char *name = names->pdata[i];
        const char *rest = g_str_has_prefix(name, from) ? name + strlen(from) : NULL;
        g_autofree char *new = rest == NULL ? NULL : g_strconcat(to, rest, NULL);

        if (rest != NULL && (*rest == '\0' || *rest == '-') &&
            renameat2(directory, name, directory, new, RENAME_NOREPLACE) < 0 && errno != EEXIST &&
            errno != ENAMETOOLONG)
            return FALSE;
    }
    return TRUE;
}

/* The agent may have picked another name in the jail, and goes on using that through the link. */
static gboolean follow_marked_name(const AjPlan *plan, int home, const char *setting)
{
    g_auto(AjProjectPath) path = { 0 };

    if (!aj_project_path_expand(plan, setting, &path) || path.marked == NULL)
        return TRUE;

    aj_autofd int directory = aj_project_path_open_stored(plan, home, path.base);
    g_autofree char *own =
        aj_project_path_find_marked(directory, path.marker, plan->policy->context->directory);

    if (own == NULL || strcmp(own, path.marked) == 0)
        return TRUE;
    return renameat2(directory, own, directory, path.marked, RENAME_NOREPLACE) == 0
               ? symlinkat(path.marked, directory, own) == 0
               : errno == EEXIST || errno == ENOENT;
}

gboolean aj_renamed_home_update(const AjPlan *plan, const char *kept_home, GError **error)
{
    const char *project = plan->policy->context->project;
    aj_autofd int home = open(kept_home, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    g_autofree char *before = aj_home_relabel(home, project);
    g_auto(GStrv) memories =
        aj_setting_split(aj_policy_setting(plan->policy, AJ_SETTING_PROJECT_MEMORY));

    for (char **setting = memories; *setting != NULL; setting++)
        if (!follow_marked_name(plan, home, *setting))
            return aj_fail_errno(error, "cannot rename %s in the kept home %s", *setting,
                                 kept_home);
    if (before == NULL)
        return TRUE;

    /* The old path's mount point must not be taken for something that the jail has written. */
    if (aj_home_read_searched(home, &(gint64){ 0 }))
        aj_home_note_searched(home, aj_file_time_now() - 1);

    g_auto(GStrv) settings =
        aj_setting_split(aj_policy_setting(plan->policy, AJ_SETTING_NAMED_BY_PROJECT));
    g_autofree char *from = aj_project_path_to_name(before);
    g_autofree char *to = aj_project_path_to_name(project);

    for (char **setting = settings; *setting != NULL; setting++) {
        g_autofree char *path = aj_plan_expand_in_home(plan, *setting);
        aj_autofd int directory = path == NULL ? -1 : aj_project_path_open_stored(plan, home, path);

        if (directory >= 0 && !rename_entries(directory, from, to))
            return aj_fail_errno(error, "cannot rename %s to %s in %s of the kept home %s", from,
                                 to, *setting, kept_home);
    }
    return TRUE;
}
