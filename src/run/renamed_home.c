#include "run/renamed_home.h"

#include <fcntl.h>
#include <stdio.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "store/homes.h"

/* As JavaScript does it, where a character above U+FFFF counts as two. */
static char *make_name(const char *project)
{
    g_autofree char *valid = g_utf8_make_valid(project, -1);
    g_autofree gunichar2 *units = g_utf8_to_utf16(valid, -1, NULL, NULL, NULL);
    GString *name = g_string_new(NULL);

    for (const gunichar2 *unit = units; *unit != 0; unit++)
        g_string_append_c(name, *unit < 0x80 && g_ascii_isalnum(*unit) ? (char)*unit : '-');
    return g_string_free(name, FALSE);
}

/* Opens the kept home's copy of a directory that a profile names, or returns -1. */
static int open_stored(const AjPlan *plan, int kept_home, const char *setting)
{
    g_autofree char *path = aj_plan_expand_in_home(plan, setting);
    const AjMount *mount = path == NULL ? NULL : aj_layout_lookup(plan->layout, path);

    if (mount == NULL || mount->kind != AJ_MOUNT_PRIVATE)
        return -1;

    g_autofree char *stored =
        g_build_filename(mount->source, aj_path_beneath(path, mount->path), NULL);
    return aj_tree_open(kept_home, stored, O_PATH | O_DIRECTORY);
}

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

gboolean aj_renamed_home_update(const AjPlan *plan, const char *kept_home, GError **error)
{
    const char *project = plan->policy->context->project;
    aj_autofd int home = open(kept_home, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    g_autofree char *before = aj_home_relabel(home, project);

    if (before == NULL)
        return TRUE;

    /* The old path's mount point must not be taken for something that the jail has written. */
    if (aj_home_read_searched(home, &(gint64){ 0 }))
        aj_home_note_searched(home, aj_file_time_now() - 1);

    g_auto(GStrv) settings =
        aj_setting_split(aj_policy_setting(plan->policy, AJ_SETTING_NAMED_BY_PROJECT));
    g_autofree char *from = make_name(before);
    g_autofree char *to = make_name(project);

    for (char **setting = settings; *setting != NULL; setting++) {
        aj_autofd int directory = open_stored(plan, home, *setting);

        if (directory >= 0 && !rename_entries(directory, from, to))
            return aj_fail_errno(error, "cannot rename %s to %s in %s of the kept home %s", from,
                                 to, *setting, kept_home);
    }
    return TRUE;
}
