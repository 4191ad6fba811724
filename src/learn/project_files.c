#include "learn/project_files.h"

#include <fcntl.h>

#include "common/fd.h"
#include "common/text.h"
#include "common/tree.h"

enum {
    MAX_ENTRIES = 200000,
};

static gboolean fits_any(const char *name, char **patterns)
{
    for (; *patterns != NULL; patterns++)
        if (aj_text_fits(*patterns, name))
            return TRUE;
    return FALSE;
}

GPtrArray *aj_project_files_list(const AjPolicy *policy)
{
    g_auto(GStrv) dependencies =
        aj_setting_split(aj_policy_setting(policy, AJ_SETTING_SECRETS_SKIP));
    g_auto(GStrv) built = aj_setting_split(aj_policy_setting(policy, AJ_SETTING_CHECKPOINTS_SKIP));
    aj_autofd int project = aj_tree_open(AT_FDCWD, policy->context->project, O_PATH | O_DIRECTORY);
    g_autoptr(GPtrArray) directories = g_ptr_array_new_with_free_func(g_free);
    GPtrArray *files = g_ptr_array_new_with_free_func(g_free);

    g_ptr_array_add(directories, g_strdup(""));
    for (guint i = 0; i < directories->len && directories->len + files->len < MAX_ENTRIES; i++) {
        const char *path = directories->pdata[i];
        aj_autofd int directory = aj_tree_open(project, i == 0 ? "." : path, O_PATH | O_DIRECTORY);
        g_autoptr(GPtrArray) names = directory < 0 ? NULL : aj_tree_list(directory);

        for (guint j = 0; names != NULL && j < names->len; j++) {
            const char *name = names->pdata[j];
            struct stat status;

            if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
                continue;
            if (S_ISREG(status.st_mode))
                g_ptr_array_add(files, g_build_filename(path, name, NULL));
            else if (S_ISDIR(status.st_mode) && *name != '.' &&
                     !aj_text_matches("vendor|third_party|testdata|_*fixtures_*", name) &&
                     !fits_any(name, dependencies) && !fits_any(name, built))
                g_ptr_array_add(directories, g_build_filename(path, name, NULL));
        }
    }
    return files;
}
