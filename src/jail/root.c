#include "jail/root.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/tree.h"
#include "host/mount.h"
#include "jail/builder.h"
#include "jail/builtin_files.h"
#include "jail/copy.h"
#include "jail/daemon_sockets.h"
#include "jail/inherited_rights.h"
#include "jail/limit_files.h"

typedef struct {
    AjBuilder builder;
    AjLandlock *landlock;
    int fd;
    GHashTable *attached; /* AjMount → its descriptor, for those that contain others */
} Root;

static void close_attached(gpointer fd)
{
    close(GPOINTER_TO_INT(fd));
}

static void root_clear(Root *root)
{
    aj_fd_clear(&root->fd);
    aj_fd_clear(&root->builder.host);
    aj_fd_clear(&root->builder.root_files);
    aj_fd_clear(&root->builder.staging);
    aj_fd_clear(&root->builder.memory);
    aj_builder_close_storage(&root->builder);
    g_hash_table_unref(root->attached);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Root, root_clear)

/* Empty files take no blocks, so the number of inodes is limited too. */
static int attach_memory(int target, gint64 size)
{
    gint64 bytes = MIN(size, G_GINT64_CONSTANT(1) << 50);
    g_autofree char *size_text = g_strdup_printf("%jd", (intmax_t)bytes);
    g_autofree char *inodes = g_strdup_printf("%jd", (intmax_t)bytes / 4096 + 1024);
    const char *const options[] = { "mode", "755", "size", size_text, "nr_inodes", inodes, NULL };

    return aj_mount_new_at(target, "tmpfs", AJ_MOUNT_INERT, options);
}

/*
 * Staging holds what must exist but stay unseen, since /proc is mounted over it in the end. It is
 * reached through a second mount of the root's file system, which stays writable for live grants.
 */
static gboolean make_staging(Root *root)
{
    AjBuilder *builder = &root->builder;
    aj_autofd int place = aj_tree_make(root->fd, "proc/writable", S_IFDIR);

    builder->root_files = place < 0 ? -1 : aj_mount_clone(root->fd, 0);
    if (builder->root_files < 0 || !aj_mount_attach(builder->root_files, place))
        return FALSE;
    builder->staging = aj_tree_open(builder->root_files, "proc", O_PATH);
    return builder->staging >= 0 &&
           mknodat(builder->staging, AJ_SPARE_FILE, S_IFREG | AJ_MASK_MODE, 0) == 0 &&
           mkdirat(builder->staging, AJ_SPARE_DIRECTORY, S_IRWXU) == 0;
}

/*
 * The new root lies on top of the old. Absolute paths still start from the old one, underneath,
 * until the pivot.
 */
static gboolean begin(Root *root, const AjStorage *storage, GError **error)
{
    static const char *const open_to_read[] = { "mode", "755", NULL };
    AjBuilder *builder = &root->builder;

    /* Private, not a slave: a mount that the host adds later would arrive writable. */
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return aj_fail_errno(error, "cannot make the jail's mounts private");

    builder->host = open("/", O_PATH | O_CLOEXEC);
    root->fd = aj_mount_new_at(builder->host, "tmpfs", AJ_MOUNT_INERT, open_to_read);

    aj_autofd int place = root->fd >= 0 && make_staging(root)
                              ? aj_tree_make(builder->staging, "memory", S_IFDIR)
                              : -1;
    builder->memory = attach_memory(place, storage->memory_size);
    if (builder->memory < 0)
        return aj_fail_errno(error, "cannot mount the jail's root");
    return aj_builder_open_storage(builder, storage, error);
}

static gboolean place(Root *root, const AjMount *mount, GError **error)
{
    const AjBuilder *builder = &root->builder;
    gpointer container = GINT_TO_POINTER(root->fd);

    /* In these two cases a review has removed the host's file, so nothing is mounted. */
    if ((mount->container->container != NULL &&
         !g_hash_table_lookup_extended(root->attached, mount->container, NULL, &container)) ||
        aj_builder_is_displaced(builder, mount))
        return TRUE;
    if (mount->kind == AJ_MOUNT_LINK)
        return aj_builder_make_link(builder, mount, GPOINTER_TO_INT(container)) ||
               aj_fail_errno(error, "cannot make the link %s in the jail", mount->path);

    aj_autofd int tree = aj_builder_make_tree(builder, mount);
    if (tree < 0 || !aj_builder_attach(builder, mount, GPOINTER_TO_INT(container), tree))
        return aj_builder_fail(mount->path, error);
    if (!aj_landlock_allow(root->landlock, tree, aj_mount_own_access(mount), mount->path, error))
        return FALSE;
    if (mount->contains_others)
        g_hash_table_insert(root->attached, (gpointer)mount, GINT_TO_POINTER(aj_fd_steal(&tree)));
    return TRUE;
}

static gboolean place_layout(Root *root, const AjLayout *layout, GError **error)
{
    GHashTableIter pins;
    gpointer path;

    /* Pins go first, so that nothing can move between a mask and its check. */
    g_hash_table_iter_init(&pins, layout->pins);
    while (g_hash_table_iter_next(&pins, &path, NULL))
        if (!aj_builder_pin(&root->builder, path, error))
            return FALSE;

    for (guint i = 1; i < layout->mounts->len; i++)
        if (!place(root, layout->mounts->pdata[i], error))
            return FALSE;
    /* Whatever is mounted in the root may be read. That includes what is granted later. */
    return aj_landlock_allow(root->landlock, root->fd, AJ_ACCESS_READ, "/", error);
}

static gboolean pivot(int root, GError **error)
{
    if (fchdir(root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0)
        return aj_fail_errno(error, "cannot move into the jail's root");
    if (mount(NULL, "/", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | MS_NODEV, NULL) < 0)
        return aj_fail_errno(error, "cannot make the jail's root read-only");
    return TRUE;
}

/*
 * A process that init has forked shows init's file as /proc/PID/exe. On the host's own mount, that
 * link would let the jail change the file.
 */
static gboolean mount_init(int staging, AjWalls *walls, GError **error)
{
    aj_autofd int original = aj_fd_steal(&walls->init);
    aj_autofd int target = aj_tree_make(staging, "init", S_IFREG);

    walls->init = target < 0 ? -1 : aj_mount_clone(original, AJ_MOUNT_INERT | MOUNT_ATTR_RDONLY);
    if (walls->init < 0 || !aj_mount_attach(walls->init, target))
        return aj_builder_fail(walls->init_path, error);
    return aj_landlock_allow(&walls->landlock, walls->init, AJ_ACCESS_READ, walls->init_path,
                             error);
}

static gboolean send_descriptors(const AjWalls *walls, AjBuilder *builder, GError **error)
{
    return aj_walls_send(walls, AJ_INIT_PRIVATE_DIRECTORY, 0, aj_fd_steal(&builder->private_dir),
                         error) &&
           aj_walls_send(walls, AJ_INIT_HANDLE, AJ_HANDLE_ROOT_FILES,
                         aj_fd_steal(&builder->root_files), error) &&
           aj_walls_send(walls, AJ_INIT_HANDLE, AJ_HANDLE_STAGING, aj_fd_steal(&builder->staging),
                         error) &&
           aj_walls_send(walls, AJ_INIT_HANDLE, AJ_HANDLE_MEMORY, aj_fd_steal(&builder->memory),
                         error);
}

gboolean aj_root_enter(AjWalls *walls, GError **error)
{
    const AjPlan *plan = walls->launch->plan;
    const AjStorage *storage = &walls->launch->storage;
    g_auto(Root) root = {
        .builder = { .overlaid = plan->overlaid,
                     .root_files = -1,
                     .staging = -1,
                     .memory = -1,
                     .host = -1,
                     .jail_namespace = -1,
                     .host_namespace = -1,
                     .scratch = -1,
                     .private_dir = -1,
                     .caches = -1,
                     .git_copies = -1 },
        .landlock = &walls->landlock,
        .fd = -1,
        .attached = g_hash_table_new_full(NULL, NULL, NULL, close_attached),
    };
    AjBuilder *builder = &root.builder;

    /* A new /proc may be mounted only while the host's is still in the namespace. */
    return begin(&root, storage, error) && aj_builder_mount_overlays(builder, storage, error) &&
           (storage->kept_home != NULL ||
            aj_copy_seeds(plan, walls->launch->inputs, builder->private_dir, error)) &&
           place_layout(&root, plan->layout, error) && mount_init(builder->staging, walls, error) &&
           aj_inherited_rights_prepare(&walls->landlock, builder->staging, error) &&
           aj_builtin_files_place(walls, root.fd, builder->staging, error) &&
           aj_daemon_sockets_place(walls, root.fd, error) &&
           aj_limit_files_place(walls, root.fd, builder->staging, error) && pivot(root.fd, error) &&
           send_descriptors(walls, builder, error);
}

gboolean aj_root_allow_in_place(const AjMount *mount, AjLandlock *landlock, GError **error)
{
    aj_autofd int fd =
        aj_grant_check_identity(mount->grant, aj_tree_open(AT_FDCWD, mount->path, O_PATH));

    return fd >= 0 ? aj_landlock_allow(landlock, fd, aj_mount_access(mount), mount->path, error)
                   : aj_builder_fail(mount->path, error);
}
