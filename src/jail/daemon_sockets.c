#include "jail/daemon_sockets.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"

/* Whether the host has a socket there, and no rule says what the jail sees at that path. */
static gboolean is_withheld(const AjPlan *plan, const char *path)
{
    return S_ISSOCK(aj_tree_look(path).st_mode) && aj_file_map_lookup(plan->files, path) == NULL &&
           aj_layout_lookup(plan->layout, path)->container == NULL;
}

gboolean aj_daemon_sockets_place(AjWalls *walls, int root, GError **error)
{
    const AjPlan *plan = walls->launch->plan;
    g_auto(GStrv) paths =
        aj_setting_split(aj_policy_setting(plan->policy, AJ_SETTING_DAEMON_SOCKETS));

    for (guint i = 0; paths[i] != NULL; i++) {
        g_autofree char *path = g_canonicalize_filename(paths[i], "/");

        /* The list may name a socket twice. */
        if (!is_withheld(plan, path) || faccessat(root, aj_path_beneath(path, "/"), F_OK, 0) == 0)
            continue;

        g_autofree char *parent = g_path_get_dirname(path);
        aj_autofd int made = aj_tree_make(root, aj_path_beneath(parent, "/"), S_IFDIR);
        int listener = made < 0 ? -1 : aj_walls_listen(walls, root, path, SOCK_STREAM, error);

        if (!aj_walls_require(made >= 0, "make a directory for a daemon's socket", error) ||
            !aj_walls_send(walls, AJ_INIT_DAEMON_SOCKET, i, listener, error))
            return FALSE;
    }
    return TRUE;
}
