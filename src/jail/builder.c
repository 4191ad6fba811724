#include "jail/builder.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "host/mount.h"

enum {
    READ_ONLY = AJ_MOUNT_INERT | MOUNT_ATTR_RDONLY,
};

int aj_builder_open_host(const AjBuilder *builder, const char *path, int flags)
{
    return aj_tree_open(builder->host, aj_path_beneath(path, "/"), flags);
}

static int open_storage(const AjBuilder *builder, const char *path, int otherwise)
{
    if (path == NULL)
        return fcntl(otherwise, F_DUPFD_CLOEXEC, 0);
    return aj_builder_open_host(builder, path, O_PATH | O_DIRECTORY);
}

gboolean aj_builder_open_storage(AjBuilder *builder, const AjStorage *storage, GError **error)
{
    builder->scratch = open_storage(builder, storage->scratch, builder->memory);
    builder->private_dir =
        builder->scratch < 0 ? -1 : open_storage(builder, storage->kept_home, builder->scratch);
    builder->caches = storage->caches == NULL ? -1 : open_storage(builder, storage->caches, -1);
    builder->git_copies = -1;
    if (builder->private_dir < 0 || (storage->caches != NULL && builder->caches < 0))
        return aj_fail_errno(error, "cannot open the jail's home and scratch");
    if (storage->git_copies != NULL &&
        (builder->git_copies = open_storage(builder, storage->git_copies, -1)) < 0)
        return aj_fail_errno(error, "cannot open %s", storage->git_copies);
    return TRUE;
}

void aj_builder_close_storage(AjBuilder *builder)
{
    aj_fd_clear(&builder->scratch);
    aj_fd_clear(&builder->private_dir);
    aj_fd_clear(&builder->caches);
    aj_fd_clear(&builder->git_copies);
}

int aj_grant_check_identity(const AjGrant *grant, int opened)
{
    aj_autofd int fd = opened;
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    if (status.st_dev == grant->place.status.st_dev &&
        status.st_ino == grant->place.status.st_ino &&
        (status.st_mode & S_IFMT) == (grant->place.status.st_mode & S_IFMT))
        return aj_fd_steal(&fd);
    errno = ESTALE;
    return -1;
}

static int check_identity(const AjBuilder *builder, const AjGrant *grant, int opened)
{
    struct stat status;

    if (builder->takes_saved_files && S_ISREG(grant->place.status.st_mode) && opened >= 0 &&
        fstat(opened, &status) == 0 && S_ISREG(status.st_mode))
        return opened;
    return aj_grant_check_identity(grant, opened);
}

gboolean aj_builder_fail(const char *path, GError **error)
{
    if (errno == ESTALE || errno == ELOOP || errno == ENOENT)
        return aj_fail(error, "%s changed while it was being mounted; run the command again", path);
    return aj_fail_errno(error, "cannot mount %s in the jail", path);
}

/* The kernel clones only a mount of the caller's own namespace, and gives EINVAL for any other. */
static int clone_tree(const AjBuilder *builder, int source, guint attributes)
{
    aj_autofd int tree = source < 0 ? -1 : aj_mount_clone(source, attributes);

    if (tree >= 0 || source < 0 || errno != EINVAL || builder->host_namespace < 0)
        return aj_fd_steal(&tree);
    if (setns(builder->host_namespace, CLONE_NEWNS) < 0)
        return -1;
    tree = aj_mount_clone(source, attributes);
    return setns(builder->jail_namespace, CLONE_NEWNS) < 0 ? -1 : aj_fd_steal(&tree);
}

/* The kernel takes an overlay's layers only from the caller's own namespace too. */
static int make_overlay(const AjBuilder *builder, const char *path, const AjOverlayStorage *storage,
                        GError **error)
{
    gboolean is_live = builder->host_namespace >= 0;
    aj_autofd int lower = aj_builder_open_host(builder, path, O_PATH | O_DIRECTORY);

    if (lower < 0 || (is_live && setns(builder->host_namespace, CLONE_NEWNS) < 0)) {
        aj_builder_fail(path, error);
        return -1;
    }

    aj_autofd int tree = aj_overlay_new(lower, path, storage, error);
    if (tree >= 0 && is_live && setns(builder->jail_namespace, CLONE_NEWNS) < 0) {
        aj_builder_fail(path, error);
        return -1;
    }
    return aj_fd_steal(&tree);
}

gboolean aj_builder_mount_overlays(const AjBuilder *builder, const AjStorage *storage,
                                   GError **error)
{
    for (guint i = 0; i < builder->overlaid->len; i++) {
        const char *path = builder->overlaid->pdata[i];
        g_autofree char *name = g_strdup_printf(AJ_OVERLAY_NAME, i);
        aj_autofd int target = aj_tree_open(builder->staging, name, O_PATH);

        if (target >= 0 && aj_mount_is_root(target))
            continue;
        if (target < 0 && (target = aj_tree_make(builder->staging, name, S_IFDIR)) < 0)
            return aj_builder_fail(path, error);

        aj_autofd int tree = make_overlay(builder, path, &storage->overlays[i], error);
        if (tree < 0)
            return FALSE;
        if (!aj_mount_attach(tree, target))
            return aj_builder_fail(path, error);
    }
    return TRUE;
}

/* Opens a real path through its overlay, if it has one. */
static int open_through_overlay(const AjBuilder *builder, const char *path)
{
    int number = aj_path_find_above(builder->overlaid, path);

    if (number < 0)
        return aj_builder_open_host(builder, path, O_PATH | O_NOFOLLOW);

    g_autofree char *name = g_strdup_printf(AJ_OVERLAY_NAME, number);
    aj_autofd int overlay = aj_tree_open(builder->staging, name, O_PATH);

    return overlay < 0
               ? -1
               : aj_tree_open(overlay, aj_path_beneath(path, builder->overlaid->pdata[number]),
                              O_PATH | O_NOFOLLOW);
}

static gboolean is_displaced(const AjBuilder *builder, const char *path)
{
    struct stat seen;
    struct stat hosts;

    if (aj_path_find_above(builder->overlaid, path) < 0)
        return FALSE;

    aj_autofd int fd = open_through_overlay(builder, path);
    if (fd < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;

    aj_autofd int host = aj_builder_open_host(builder, path, O_PATH | O_NOFOLLOW);
    return fstat(fd, &seen) == 0 && fstat(host, &hosts) == 0 &&
           (seen.st_mode & S_IFMT) != (hosts.st_mode & S_IFMT);
}

gboolean aj_builder_is_displaced(const AjBuilder *builder, const AjMount *mount)
{
    return (mount->is_overlaid || mount->container->is_overlaid) &&
           is_displaced(builder, mount->path);
}

static int open_granted(const AjBuilder *builder, const AjMount *mount)
{
    aj_autofd int fd =
        check_identity(builder, mount->grant, aj_builder_open_host(builder, mount->path, O_PATH));

    return fd >= 0 && mount->is_overlaid ? open_through_overlay(builder, mount->path)
                                         : aj_fd_steal(&fd);
}

static int make_scratch(const AjBuilder *builder, const char *name)
{
    int parent = strcmp(name, "shm") == 0 ? builder->memory : builder->scratch;
    aj_autofd int fd = aj_tree_make(parent, name, S_IFDIR);

    if (fd < 0 ||
        (strcmp(name, "run") != 0 && fchmodat(parent, name, S_ISVTX | ACCESSPERMS, 0) < 0))
        return -1;
    return aj_fd_steal(&fd);
}

/* In a running jail, an earlier mount at the same path may have made the file. */
static int make_text(const AjBuilder *builder, const char *name, const char *text)
{
    aj_autofd int fd =
        openat(builder->staging, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, AJ_MASK_MODE);

    if (fd < 0 && errno == EEXIST)
        return aj_tree_open(builder->staging, name, O_PATH);
    return fd >= 0 && aj_fd_write_all(fd, text, strlen(text)) ? aj_fd_steal(&fd) : -1;
}

/* The jail may write it, so it must count towards the limit on scratch. */
static int make_redacted(const AjBuilder *builder, const char *name)
{
    g_autofree char *path = g_build_filename(AJ_MASKS_IN_MEMORY, name, NULL);

    return aj_tree_make(builder->memory, path, S_IFREG);
}

static int open_source(const AjBuilder *builder, const AjMount *mount)
{
    g_autofree char *name = aj_mount_source_name(mount->path);

    switch (mount->kind) {
    case AJ_MOUNT_HOST:
        return open_granted(builder, mount);
    case AJ_MOUNT_SCRATCH:
        if (builder->git_copies >= 0 && strcmp(mount->path, AJ_GIT_SCRATCH) == 0)
            return aj_tree_make(builder->git_copies, "", S_IFDIR);
        return make_scratch(builder, mount->source);
    case AJ_MOUNT_PRIVATE:
        return aj_tree_make(mount->is_cache ? builder->caches : builder->private_dir, mount->source,
                            mount->is_directory ? S_IFDIR : S_IFREG);
    case AJ_MOUNT_TEXT:
        return make_text(builder, name, mount->source);
    case AJ_MOUNT_REDACTED:
        return make_redacted(builder, name);
    case AJ_MOUNT_GIT_HOOKS:
        return aj_tree_make(builder->git_copies, mount->source, S_IFDIR);
    case AJ_MOUNT_GIT_CONFIG:
        return symlinkat(mount->source, builder->staging, name) < 0 && errno != EEXIST
                   ? -1
                   : aj_tree_open(builder->staging, name, O_PATH | O_NOFOLLOW);
    default:
        return aj_tree_make(builder->staging, name, S_IFDIR);
    }
}

static gboolean is_socket(const AjMount *mount)
{
    return mount->kind == AJ_MOUNT_HOST && S_ISSOCK(mount->grant->place.status.st_mode);
}

static guint choose_attributes(const AjMount *mount)
{
    /* Devices and sockets work on a read-only mount, where the jail cannot change their modes. */
    if (aj_mount_holds_devices(mount))
        return MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY;
    return mount->takes_edits || (aj_mount_access(mount) & AJ_ACCESS_CHANGE) ? AJ_MOUNT_INERT
                                                                             : READ_ONLY;
}

AjAccess aj_mount_access(const AjMount *mount)
{
    if (mount->kind == AJ_MOUNT_SCRATCH || mount->kind == AJ_MOUNT_PRIVATE ||
        mount->kind == AJ_MOUNT_GIT_HOOKS)
        return AJ_ACCESS_READ | AJ_ACCESS_CHANGE;
    if (!aj_mount_is_writable_host(mount))
        return AJ_ACCESS_READ;
    if (is_socket(mount))
        return AJ_ACCESS_CONNECT;
    if (aj_mount_holds_devices(mount))
        return AJ_ACCESS_READ | AJ_ACCESS_OVERWRITE | AJ_ACCESS_DEVICE;
    return AJ_ACCESS_READ | AJ_ACCESS_CHANGE;
}

AjAccess aj_mount_own_access(const AjMount *mount)
{
    AjAccess inherited = AJ_ACCESS_READ;

    if (mount->kind == AJ_MOUNT_GIT_CONFIG)
        return 0;
    if (mount->kind != AJ_MOUNT_HOST || mount->grant->rule->origin.layer < AJ_LAYER_GRANTS)
        return aj_mount_access(mount);
    for (const AjMount *above = mount->container; above != NULL; above = above->container)
        inherited |= aj_mount_access(above) & AJ_ACCESS_CHANGE;
    return aj_mount_access(mount) & ~inherited;
}

int aj_builder_make_tree(const AjBuilder *builder, const AjMount *mount)
{
    aj_autofd int source = open_source(builder, mount);

    return clone_tree(builder, source, choose_attributes(mount));
}

int aj_builder_open_writable(const AjBuilder *builder, const AjMount *mount, int fd)
{
    if (mount->kind != AJ_MOUNT_EMPTY || mount->container == NULL)
        return fcntl(mount->container == NULL ? builder->root_files : fd, F_DUPFD_CLOEXEC, 0);

    g_autofree char *name = aj_mount_source_name(mount->path);
    return aj_tree_open(builder->staging, name, O_PATH);
}

static int make_missing_hooks(int container, const char *path)
{
    g_autofree char *parent_path = g_path_get_dirname(path);
    aj_autofd int parent = aj_tree_open(container, parent_path, O_PATH | O_DIRECTORY);

    if (parent < 0 || (mkdirat(parent, "hooks", ACCESSPERMS) < 0 && errno != EEXIST))
        return -1;
    return aj_tree_open(parent, "hooks", O_PATH | O_DIRECTORY);
}

static int open_target(const AjBuilder *builder, const AjMount *mount, int container)
{
    const char *path = aj_path_beneath(mount->path, mount->container->path);

    /* Git makes an empty hooks directory too, and nothing else can hold the copy's mount. */
    if (mount->kind == AJ_MOUNT_GIT_HOOKS && strcmp(mount->grant->place.real, mount->path) != 0)
        return make_missing_hooks(container, path);
    /* An overlay has its own inode numbers, and no other jail can change what is in it. */
    if (mount->container->is_overlaid || mount->kind == AJ_MOUNT_GIT_CONFIG)
        return aj_tree_open(container, path, O_PATH);
    if (mount->container->kind == AJ_MOUNT_HOST)
        return check_identity(builder, mount->grant, aj_tree_open(container, path, O_PATH));

    aj_autofd int writable = aj_builder_open_writable(builder, mount->container, container);
    aj_autofd int made =
        writable < 0 ? -1 : aj_tree_make(writable, path, mount->is_directory ? S_IFDIR : S_IFREG);

    return made >= 0 && mount->container->kind == AJ_MOUNT_EMPTY
               ? aj_tree_open(container, path, O_PATH)
               : aj_fd_steal(&made);
}

/* The user's git replaces its config at any time, and the jail's copy may cover any version. */
static gboolean attach(const AjBuilder *builder, const AjMount *mount, int container, int tree)
{
    for (int attempts = mount->kind == AJ_MOUNT_GIT_CONFIG ? 20 : 1; attempts > 0; attempts--) {
        aj_autofd int target = open_target(builder, mount, container);

        if (target >= 0 && aj_mount_attach(tree, target))
            return TRUE;
        if (errno != ENOENT)
            break;
    }
    return FALSE;
}

static int clone_spare(const AjBuilder *builder, gboolean is_directory)
{
    aj_autofd int spare =
        aj_tree_open(builder->staging, is_directory ? AJ_SPARE_DIRECTORY : AJ_SPARE_FILE, O_PATH);

    return clone_tree(builder, spare, READ_ONLY);
}

gboolean aj_builder_cover(const AjBuilder *builder, const AjMount *mount, int container)
{
    aj_autofd int cover = clone_spare(builder, mount->is_directory);

    return cover >= 0 && attach(builder, mount, container, cover);
}

gboolean aj_mount_needs_mask_below(const AjMount *mount)
{
    return aj_mount_is_writable_host(mount) && mount->is_directory &&
           mount->container->kind == AJ_MOUNT_HOST;
}

gboolean aj_builder_attach(const AjBuilder *builder, const AjMount *mount, int container, int tree)
{
    if (!aj_mount_needs_mask_below(mount))
        return attach(builder, mount, container, tree);

    aj_autofd int below = clone_spare(builder, TRUE);
    return below >= 0 && attach(builder, mount, container, below) && aj_mount_attach(tree, below);
}

gboolean aj_builder_make_link(const AjBuilder *builder, const AjMount *mount, int container)
{
    aj_autofd int writable = aj_builder_open_writable(builder, mount->container, container);

    return writable >= 0 &&
           aj_tree_make_link(writable, aj_path_beneath(mount->path, mount->container->path),
                             mount->source);
}

char *aj_builder_pin_name(const char *path)
{
    g_autofree char *name = aj_mount_source_name(path);

    return g_strconcat("pin-", name, NULL);
}

/*
 * The kernel will not rename or remove a path that is a mount point anywhere in the namespace. The
 * mount is made in staging: where the jail sees the path, it would make renames fail with EXDEV.
 */
gboolean aj_builder_pin(const AjBuilder *builder, const char *path, GError **error)
{
    if (is_displaced(builder, path))
        return TRUE;

    aj_autofd int source = open_through_overlay(builder, path);
    struct stat status;

    if (source < 0 || fstat(source, &status) < 0)
        return aj_builder_fail(path, error);

    g_autofree char *name = aj_builder_pin_name(path);
    aj_autofd int target =
        aj_tree_make(builder->staging, name, S_ISDIR(status.st_mode) ? S_IFDIR : S_IFREG);
    aj_autofd int cover = clone_tree(builder, target, READ_ONLY);
    aj_autofd int pinned = cover < 0 ? -1 : clone_tree(builder, source, 0);

    if (pinned < 0 || !aj_mount_attach(pinned, target) || !aj_mount_attach(cover, pinned))
        return aj_fail_errno(error, "cannot pin %s against renaming", path);
    return TRUE;
}
