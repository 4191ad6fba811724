#include "guard/revoked.h"

#include "common/path.h"
#include "guard/holders.h"
#include "protocol/init_protocol.h"

enum {
    /* Each takes a look at every process, and a glob can name thousands. */
    MAX_PATHS = 20,
};

void aj_revoked_warn(const AjPlan *plan, const int *handles)
{
    g_autoptr(GList) paths = g_hash_table_get_keys(plan->files->changed);
    guint count = 0;

    for (const GList *path = paths; path != NULL && count < MAX_PATHS; path = path->next) {
        AjExposedFile file = { path->data, .status.stx_mode = S_IFDIR, .is_unchecked = TRUE };

        /* The jail always holds its working directory. */
        if (!aj_file_map_plans(plan->files, file.path) ||
            aj_path_beneath(plan->policy->context->directory, file.path) != NULL)
            continue;
        count++;
        if (aj_holders_include_jail(handles[AJ_HANDLE_PROC], &file))
            g_ptr_array_add(plan->warnings,
                            g_strdup_printf("a process in the jail still has %s open, or something "
                                            "in it; to take that away too, end the process",
                                            file.path));
    }
}
