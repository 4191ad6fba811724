#include "jail/builtin_files.h"

#include <fcntl.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "host/mount.h"
#include "jail/certificates.h"
#include "jail/mask_files.h"
#include "jail/prompt.h"
#include "jail/stand_ins.h"
#include "protocol/services.h"

static gboolean place_service(AjWalls *walls, int root, AjServiceKind kind, GError **error)
{
    int listener = aj_walls_listen(walls, root, aj_service_sockets[kind].path,
                                   aj_service_sockets[kind].type, error);

    return aj_walls_send(walls, AJ_INIT_SERVICE, kind, listener, error);
}

static gboolean place_services(AjWalls *walls, int root, GError **error)
{
    const AjPlan *plan = walls->launch->plan;
    const gboolean is_offered[AJ_SERVICE_COUNT] = {
        [AJ_SERVICE_BROWSER] = TRUE,
        [AJ_SERVICE_REQUESTS] = TRUE,
        [AJ_SERVICE_CLIPBOARD] = TRUE,
        [AJ_SERVICE_SSH_AGENT] = plan->ssh_agent != NULL,
        [AJ_SERVICE_COMMANDS] = plan->machine.covered->len > 0,
    };

    if (!aj_tree_make_link(root, aj_path_beneath(AJ_OPENER, "/"), plan->executable))
        return aj_fail_errno(error, "cannot give the jail its xdg-open");
    for (const char *const *name = aj_clipboard_programs; *name != NULL; name++) {
        g_autofree char *path = g_build_filename(AJ_OPENER_DIRECTORY, *name, NULL);

        if (!aj_tree_make_link(root, aj_path_beneath(path, "/"), plan->executable))
            return aj_fail_errno(error, "cannot give the jail its %s", *name);
    }
    for (AjServiceKind kind = 0; kind < AJ_SERVICE_COUNT; kind++)
        if (is_offered[kind] && !place_service(walls, root, kind, error))
            return FALSE;
    return TRUE;
}

static gboolean place_terminals(AjWalls *walls, int root, GError **error)
{
    static const char *const options[] = { "ptmxmode", "666", "mode", "620", NULL };
    aj_autofd int target = aj_tree_make(root, "dev/pts", S_IFDIR);
    aj_autofd int tree =
        aj_mount_new_at(target, "devpts", MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC, options);

    if (tree < 0)
        return aj_fail_errno(error, "cannot mount the jail's /dev/pts");
    return aj_landlock_allow(&walls->landlock, tree,
                             AJ_ACCESS_READ | AJ_ACCESS_OVERWRITE | AJ_ACCESS_DEVICE, "/dev/pts",
                             error);
}

static gboolean place_proc(AjWalls *walls, int root, GError **error)
{
    aj_autofd int target = aj_tree_open(root, "proc", O_PATH);
    aj_autofd int tree = aj_mount_new_at(target, "proc", AJ_MOUNT_INERT | MOUNT_ATTR_NOEXEC, NULL);

    if (tree < 0) {
        gboolean masked = errno == EPERM;

        aj_fail_errno(error, "cannot mount the jail's /proc");
        if (masked)
            aj_error_add_cure(error, "a container that masks parts of /proc must stop doing so");
        return FALSE;
    }
    return aj_landlock_allow(&walls->landlock, tree, AJ_ACCESS_READ | AJ_ACCESS_OVERWRITE, "/proc",
                             error);
}

gboolean aj_builtin_files_place(AjWalls *walls, int root, int staging, GError **error)
{
    return aj_certificates_place(walls, root, staging, error) &&
           place_services(walls, root, error) && aj_stand_ins_place(walls, root, error) &&
           place_terminals(walls, root, error) && aj_prompt_place(walls, root, error) &&
           aj_mask_files_place(walls->launch->plan->git_masks, root, staging, error) &&
           place_proc(walls, root, error);
}
