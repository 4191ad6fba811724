#include "undo/mounts.h"

#include <fcntl.h>

#include "common/error.h"
#include "common/fd.h"
#include "host/processes.h"
#include "store/live.h"

/* See proc_pid_mountinfo(5). */
enum {
    MOUNT_POINT_FIELD = 4,
    OPTIONS_FIELD = 5,
};

static gboolean read_mounts(pid_t pid, GHashTable *mounts)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/mountinfo", pid);
    g_autofree char *text = NULL;

    if (!g_file_get_contents(path, &text, NULL, NULL))
        return FALSE;
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) != NULL;) {
        g_auto(GStrv) fields = g_strsplit(line, " ", -1);

        if (g_strv_length(fields) > OPTIONS_FIELD)
            g_hash_table_insert(mounts, g_strcompress(fields[MOUNT_POINT_FIELD]),
                                g_str_has_prefix(fields[OPTIONS_FIELD], "ro") ? "ro" : "rw");
    }
    return TRUE;
}

gboolean aj_jail_read_mounts(const AjStore *store, const char *run, GHashTable *mounts,
                             GError **error)
{
    aj_autofd int control = aj_live_connect(store, run);
    aj_autofd int proc = open("/proc", O_PATH | O_CLOEXEC);
    g_autoptr(GArray) all = aj_processes_list(proc);
    pid_t supervisor = aj_live_supervisor(control);
    gboolean has_child = FALSE;

    /* Init's mounts are the jail's, whatever namespaces the commands make. */
    for (guint i = 0; control >= 0 && i < all->len; i++) {
        const AjProcess *process = &g_array_index(all, AjProcess, i);

        if (process->parent != supervisor)
            continue;
        if (process->is_init)
            return read_mounts(process->pid, mounts) ||
                   aj_fail(error, "the jail %s has just ended; run agentjail undo again", run);
        has_child = TRUE;
    }
    /* A jail without namespaces has no masks. */
    return control < 0 || has_child ||
           aj_fail(error, "cannot see the processes of the jail %s; end it with agentjail stop",
                   run);
}
