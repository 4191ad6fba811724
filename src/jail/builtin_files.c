#include "jail/builtin_files.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "host/mount.h"
#include "jail/mask_files.h"
#include "jail/prompt.h"
#include "jail/stand_ins.h"
#include "protocol/services.h"

static gboolean place_own_file(AjWalls *walls, int root, const char *path, const GString *text,
                               GError **error)
{
    aj_autofd int fd =
        openat(root, aj_path_beneath(path, "/"), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);

    if (fd < 0 || !aj_fd_write_all(fd, text->str, text->len))
        return aj_fail_errno(error, "cannot give the jail its %s", path);
    return aj_landlock_allow(&walls->landlock, fd, AJ_ACCESS_READ, path, error);
}

static gboolean place_own_files(AjWalls *walls, int root, GError **error)
{
    const AjRunInputs *inputs = walls->launch->inputs;

    return inputs->trust_bundle == NULL ||
           (place_own_file(walls, root, AJ_TRUST_BUNDLE, inputs->trust_bundle, error) &&
            place_own_file(walls, root, AJ_TRUST_EXTRA, inputs->trust_extra, error));
}

static gboolean cover_java_store(AjWalls *walls, int root, int staging, const char *path,
                                 GBytes *content, GError **error)
{
    g_autofree char *name = aj_mount_source_name(path);
    g_autofree char *own_name = g_strconcat("java-", name, NULL);
    aj_autofd int fd = openat(staging, own_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);
    aj_autofd int tree =
        fd < 0 || !aj_fd_write_all(fd, g_bytes_get_data(content, NULL), g_bytes_get_size(content))
            ? -1
            : aj_mount_clone(fd, MOUNT_ATTR_RDONLY);
    aj_autofd int target = tree < 0 ? -1 : aj_tree_open(root, aj_path_beneath(path, "/"), O_PATH);

    if (target < 0 || !aj_mount_attach(tree, target))
        return aj_fail_errno(error, "cannot add the keeper's certificate to %s", path);
    return aj_landlock_allow(&walls->landlock, tree, AJ_ACCESS_READ, path, error);
}

static gboolean cover_java_stores(AjWalls *walls, int root, int staging, GError **error)
{
    GHashTable *stores = walls->launch->inputs->java_stores;
    GHashTableIter each;

    if (stores == NULL)
        return TRUE;
    g_hash_table_iter_init(&each, stores);
    for (gpointer path, content; g_hash_table_iter_next(&each, &path, &content);)
        if (!cover_java_store(walls, root, staging, path, content, error))
            return FALSE;
    return TRUE;
}

static gboolean place_service(AjWalls *walls, int root, AjServiceKind kind, GError **error)
{
    const char *path = aj_service_sockets[kind].path;
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    aj_autofd int listener =
        socket(AF_UNIX, aj_service_sockets[kind].type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    g_snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d%s", root, path);

    aj_autofd int bound = listener < 0 ||
                                  bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
                                  listen(listener, SOMAXCONN) < 0
                              ? -1
                              : open(address.sun_path, O_PATH | O_CLOEXEC);
    if (bound < 0)
        return aj_fail_errno(error, "cannot give the jail its %s", path);
    return aj_landlock_allow(&walls->landlock, bound, AJ_ACCESS_CONNECT, path, error) &&
           aj_walls_send(walls, AJ_INIT_SERVICE, kind, aj_fd_steal(&listener), error);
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
    return place_own_files(walls, root, error) && cover_java_stores(walls, root, staging, error) &&
           place_services(walls, root, error) && aj_stand_ins_place(walls, root, error) &&
           place_terminals(walls, root, error) && aj_prompt_place(walls, root, error) &&
           aj_mask_files_place(walls->launch->plan->git_masks, root, staging, error) &&
           place_proc(walls, root, error);
}
