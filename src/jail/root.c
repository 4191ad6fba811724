#include "jail/root.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "host/mount.h"
#include "jail/builtin_files.h"
#include "jail/copy.h"

typedef struct {
    const AjPlan *plan;
    AjLandlock *landlock;
    int root;
    /* Holds what must exist but stay unseen. /proc is mounted over it in the end. */
    int staging;
    guint staging_count;
    int memory;
    int scratch;
    int private_dir;
    int git_copies;
    GHashTable *attached; /* AjMount → its descriptor, for those that contain others */
    GPtrArray *overlays;  /* their descriptors */
} Builder;

static void close_attached(gpointer fd)
{
    close(GPOINTER_TO_INT(fd));
}

static void builder_clear(Builder *builder)
{
    aj_fd_clear(&builder->root);
    aj_fd_clear(&builder->staging);
    aj_fd_clear(&builder->memory);
    aj_fd_clear(&builder->scratch);
    aj_fd_clear(&builder->private_dir);
    aj_fd_clear(&builder->git_copies);
    g_hash_table_unref(builder->attached);
    g_ptr_array_unref(builder->overlays);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Builder, builder_clear)

static int make_staging(Builder *builder, mode_t type)
{
    g_autofree char *name = g_strdup_printf("%u", builder->staging_count++);

    return aj_tree_make(builder->staging, name, type);
}

/* Empty files take no blocks, so the number of inodes is limited too. */
static int attach_memory(int target, gint64 size)
{
    gint64 bytes = MIN(size, G_GINT64_CONSTANT(1) << 50);
    g_autofree char *size_text = g_strdup_printf("%jd", (intmax_t)bytes);
    g_autofree char *inodes = g_strdup_printf("%jd", (intmax_t)bytes / 4096 + 1024);
    const char *const options[] = { "mode", "755", "size", size_text, "nr_inodes", inodes, NULL };

    return aj_mount_new_at(target, "tmpfs", AJ_MOUNT_INERT, options);
}

static int open_storage(const char *path, int otherwise)
{
    if (path == NULL)
        return fcntl(otherwise, F_DUPFD_CLOEXEC, 0);
    return aj_tree_open(AT_FDCWD, path, O_PATH | O_DIRECTORY);
}

/*
 * The new root lies on top of the old. Absolute paths still start from the old one, underneath,
 * until the pivot.
 */
static gboolean begin(Builder *builder, const AjStorage *storage, GError **error)
{
    static const char *const open_to_read[] = { "mode", "755", NULL };

    /* Private, not a slave: a mount that the host adds later would arrive writable. */
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return aj_fail_errno(error, "cannot make the jail's mounts private");

    aj_autofd int old_root = open("/", O_PATH | O_CLOEXEC);
    builder->root = aj_mount_new_at(old_root, "tmpfs", AJ_MOUNT_INERT, open_to_read);
    builder->staging = builder->root < 0 ? -1 : aj_tree_make(builder->root, "proc", S_IFDIR);

    aj_autofd int place = builder->staging < 0 ? -1 : make_staging(builder, S_IFDIR);
    builder->memory = attach_memory(place, storage->memory_size);
    if (builder->memory < 0)
        return aj_fail_errno(error, "cannot mount the jail's root");

    builder->scratch = open_storage(storage->scratch, builder->memory);
    builder->private_dir =
        builder->scratch < 0 ? -1 : open_storage(storage->kept_home, builder->scratch);
    if (builder->private_dir < 0)
        return aj_fail_errno(error, "cannot open the jail's home and scratch");
    if (storage->git_copies != NULL &&
        (builder->git_copies = open_storage(storage->git_copies, -1)) < 0)
        return aj_fail_errno(error, "cannot open %s", storage->git_copies);
    return TRUE;
}

/* Takes `opened`, and returns it if it is the file that the plan saw. If not, fails with ESTALE. */
static int check_identity(int opened, const AjGrant *grant)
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

static gboolean fail_to_place(const char *path, GError **error)
{
    if (errno == ESTALE || errno == ELOOP || errno == ENOENT)
        return aj_fail(error, "%s changed while the jail was starting; run the command again",
                       path);
    return aj_fail_errno(error, "cannot mount %s in the jail", path);
}

/* The overlays are mounted in staging, and the mounts in the project are cloned from them. */
static gboolean mount_overlays(Builder *builder, const AjStorage *storage, GError **error)
{
    const GPtrArray *roots = builder->plan->overlaid;

    for (guint i = 0; i < roots->len; i++) {
        aj_autofd int lower = aj_tree_open(AT_FDCWD, roots->pdata[i], O_PATH | O_DIRECTORY);
        aj_autofd int target = lower < 0 ? -1 : make_staging(builder, S_IFDIR);

        if (target < 0)
            return fail_to_place(roots->pdata[i], error);

        int tree = aj_overlay_new(lower, roots->pdata[i], &storage->overlays[i], error);
        if (tree < 0)
            return FALSE;
        g_ptr_array_add(builder->overlays, GINT_TO_POINTER(tree));
        if (!aj_mount_attach(tree, target))
            return fail_to_place(roots->pdata[i], error);
    }
    return TRUE;
}

/* Opens a real path through its overlay, if it has one. */
static int open_through_overlay(const Builder *builder, const char *path)
{
    const GPtrArray *roots = builder->plan->overlaid;
    int number = aj_path_find_above(roots, path);

    if (number < 0)
        return aj_tree_open(AT_FDCWD, path, O_PATH | O_NOFOLLOW);
    return aj_tree_open(GPOINTER_TO_INT(builder->overlays->pdata[number]),
                        aj_path_beneath(path, roots->pdata[number]), O_PATH | O_NOFOLLOW);
}

/* Whether an earlier run of the review has removed the host's file, or changed its type. */
static gboolean is_displaced(const Builder *builder, const char *path)
{
    struct stat seen;
    struct stat hosts;

    if (aj_path_find_above(builder->plan->overlaid, path) < 0)
        return FALSE;

    aj_autofd int fd = open_through_overlay(builder, path);
    if (fd < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
    return fstat(fd, &seen) == 0 && lstat(path, &hosts) == 0 &&
           (seen.st_mode & S_IFMT) != (hosts.st_mode & S_IFMT);
}

static int open_host(const Builder *builder, const AjMount *mount)
{
    aj_autofd int fd = check_identity(aj_tree_open(AT_FDCWD, mount->path, O_PATH), mount->grant);

    return fd >= 0 && mount->is_overlaid ? open_through_overlay(builder, mount->path)
                                         : aj_fd_steal(&fd);
}

static int make_scratch(const Builder *builder, const char *name)
{
    int parent = strcmp(name, "shm") == 0 ? builder->memory : builder->scratch;
    aj_autofd int fd = aj_tree_make(parent, name, S_IFDIR);

    if (fd < 0 ||
        (strcmp(name, "run") != 0 && fchmodat(parent, name, S_ISVTX | ACCESSPERMS, 0) < 0))
        return -1;
    return aj_fd_steal(&fd);
}

static int make_text(const Builder *builder, const char *name, const char *text)
{
    aj_autofd int fd = openat(builder->staging, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                              S_IRUSR | S_IRGRP | S_IROTH);

    return fd >= 0 && aj_fd_write_all(fd, text, strlen(text)) ? aj_fd_steal(&fd) : -1;
}

/* The supervisor fills it, and the root's own file system will be read-only. */
static int make_redacted(const Builder *builder, const char *name)
{
    g_autofree char *path = g_build_filename(AJ_MASKS_IN_MEMORY, name, NULL);

    return aj_tree_make(builder->memory, path, S_IFREG);
}

static int open_source(Builder *builder, const AjMount *mount)
{
    g_autofree char *name = aj_mount_source_name(mount->path);

    switch (mount->kind) {
    case AJ_MOUNT_HOST:
        return open_host(builder, mount);
    case AJ_MOUNT_SCRATCH:
        if (builder->git_copies >= 0 && strcmp(mount->path, AJ_GIT_SCRATCH) == 0)
            return aj_tree_make(builder->git_copies, "", S_IFDIR);
        return make_scratch(builder, mount->source);
    case AJ_MOUNT_PRIVATE:
        return aj_tree_make(builder->private_dir, mount->source,
                            mount->is_directory ? S_IFDIR : S_IFREG);
    case AJ_MOUNT_TEXT:
        return make_text(builder, name, mount->source);
    case AJ_MOUNT_REDACTED:
        return make_redacted(builder, name);
    case AJ_MOUNT_GIT_HOOKS:
        return aj_tree_make(builder->git_copies, mount->source, S_IFDIR);
    case AJ_MOUNT_GIT_CONFIG:
        return symlinkat(mount->source, builder->staging, name) < 0
                   ? -1
                   : aj_tree_open(builder->staging, name, O_PATH | O_NOFOLLOW);
    default:
        return aj_tree_make(builder->staging, name, S_IFDIR);
    }
}

static int container_fd(const Builder *builder, const AjMount *mount)
{
    if (mount->container->container == NULL)
        return builder->root;
    return GPOINTER_TO_INT(g_hash_table_lookup(builder->attached, mount->container));
}

static int make_missing_hooks(int container, const char *path)
{
    g_autofree char *parent_path = g_path_get_dirname(path);
    aj_autofd int parent = aj_tree_open(container, parent_path, O_PATH | O_DIRECTORY);

    if (parent < 0 || (mkdirat(parent, "hooks", ACCESSPERMS) < 0 && errno != EEXIST))
        return -1;
    return aj_tree_open(parent, "hooks", O_PATH | O_DIRECTORY);
}

static int open_target(const Builder *builder, const AjMount *mount)
{
    const char *path = aj_path_beneath(mount->path, mount->container->path);
    int container = container_fd(builder, mount);

    /* Git makes an empty hooks directory too, and nothing else can hold the copy's mount. */
    if (mount->kind == AJ_MOUNT_GIT_HOOKS && strcmp(mount->grant->place.real, mount->path) != 0)
        return make_missing_hooks(container, path);
    /* An overlay has its own inode numbers, and no other jail can change what is in it. */
    if (mount->container->is_overlaid)
        return aj_tree_open(container, path, O_PATH);
    if (mount->container->kind == AJ_MOUNT_HOST)
        return check_identity(aj_tree_open(container, path, O_PATH), mount->grant);
    return aj_tree_make(container, path, mount->is_directory ? S_IFDIR : S_IFREG);
}

/* The user's git replaces its config at any time, and the jail's copy may cover any version. */
static gboolean attach(const Builder *builder, const AjMount *mount, int tree)
{
    const char *path = aj_path_beneath(mount->path, mount->container->path);
    gboolean is_config = mount->kind == AJ_MOUNT_GIT_CONFIG;

    for (int attempts = is_config ? 20 : 1; attempts > 0; attempts--) {
        aj_autofd int target = is_config ? aj_tree_open(container_fd(builder, mount), path, O_PATH)
                                         : open_target(builder, mount);

        if (target >= 0 && aj_mount_attach(tree, target))
            return TRUE;
        if (errno != ENOENT)
            break;
    }
    return FALSE;
}

static gboolean holds_devices(const AjMount *mount)
{
    return mount->kind == AJ_MOUNT_HOST && aj_path_beneath(mount->path, "/dev") != NULL &&
           aj_path_beneath(mount->path, "/dev/shm") == NULL;
}

static gboolean is_socket(const AjMount *mount)
{
    return mount->kind == AJ_MOUNT_HOST && S_ISSOCK(mount->grant->place.status.st_mode);
}

static guint choose_attributes(const AjMount *mount)
{
    /* Devices and sockets work on a read-only mount, where the jail cannot change their modes. */
    if (holds_devices(mount))
        return MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY;
    if (mount->kind == AJ_MOUNT_HOST && (!aj_mount_is_writable_host(mount) || is_socket(mount)))
        return AJ_MOUNT_INERT | MOUNT_ATTR_RDONLY;
    if (mount->kind == AJ_MOUNT_REDACTED && !mount->takes_edits)
        return AJ_MOUNT_INERT | MOUNT_ATTR_RDONLY;
    /* Other masks lie on the root's file system, which is made read-only as a whole. */
    return mount->kind == AJ_MOUNT_EMPTY || mount->kind == AJ_MOUNT_TEXT ? 0 : AJ_MOUNT_INERT;
}

static AjAccess choose_access(const AjMount *mount)
{
    if (mount->kind == AJ_MOUNT_SCRATCH || mount->kind == AJ_MOUNT_PRIVATE ||
        mount->kind == AJ_MOUNT_GIT_HOOKS)
        return AJ_ACCESS_READ | AJ_ACCESS_CHANGE;
    if (!aj_mount_is_writable_host(mount))
        return AJ_ACCESS_READ;
    if (is_socket(mount))
        return AJ_ACCESS_CONNECT;
    if (holds_devices(mount))
        return AJ_ACCESS_READ | AJ_ACCESS_OVERWRITE | AJ_ACCESS_DEVICE;
    return AJ_ACCESS_READ | AJ_ACCESS_CHANGE;
}

static gboolean place(Builder *builder, const AjMount *mount, GError **error)
{
    /* In these two cases a review has removed the host's file, so nothing is mounted. */
    if (mount->container->container != NULL &&
        !g_hash_table_contains(builder->attached, mount->container))
        return TRUE;
    if ((mount->is_overlaid || mount->container->is_overlaid) && is_displaced(builder, mount->path))
        return TRUE;
    if (mount->kind == AJ_MOUNT_LINK)
        return aj_tree_make_link(container_fd(builder, mount),
                                 aj_path_beneath(mount->path, mount->container->path),
                                 mount->source) ||
               aj_fail_errno(error, "cannot make the link %s in the jail", mount->path);

    aj_autofd int source = open_source(builder, mount);
    aj_autofd int tree = source < 0 ? -1 : aj_mount_clone(source, choose_attributes(mount));

    if (tree < 0 || !attach(builder, mount, tree))
        return fail_to_place(mount->path, error);
    if (mount->kind != AJ_MOUNT_GIT_CONFIG &&
        !aj_landlock_allow(builder->landlock, tree, choose_access(mount), mount->path, error))
        return FALSE;
    if (mount->contains_others)
        g_hash_table_insert(builder->attached, (gpointer)mount,
                            GINT_TO_POINTER(aj_fd_steal(&tree)));
    return TRUE;
}

/*
 * The kernel will not rename or remove a path that is a mount point anywhere in the namespace. The
 * mount is made in staging: where the jail sees the path, it would make renames fail with EXDEV.
 */
static gboolean pin(Builder *builder, const char *path, GError **error)
{
    if (is_displaced(builder, path))
        return TRUE;

    aj_autofd int source = open_through_overlay(builder, path);
    struct stat status;

    if (source < 0 || fstat(source, &status) < 0)
        return fail_to_place(path, error);

    aj_autofd int target = make_staging(builder, S_ISDIR(status.st_mode) ? S_IFDIR : S_IFREG);
    aj_autofd int cover = target < 0 ? -1 : aj_mount_clone(target, 0);
    aj_autofd int pinned = cover < 0 ? -1 : aj_mount_clone(source, 0);

    if (pinned < 0 || !aj_mount_attach(pinned, target) || !aj_mount_attach(cover, pinned))
        return aj_fail_errno(error, "cannot pin %s against renaming", path);
    return TRUE;
}

static gboolean place_layout(Builder *builder, GError **error)
{
    const AjLayout *layout = builder->plan->layout;
    GHashTableIter pins;
    gpointer path;

    /* Pins go first, so that nothing can move between a mask and its check. */
    g_hash_table_iter_init(&pins, layout->pins);
    while (g_hash_table_iter_next(&pins, &path, NULL))
        if (!pin(builder, path, error))
            return FALSE;

    for (guint i = 1; i < layout->mounts->len; i++)
        if (!place(builder, layout->mounts->pdata[i], error))
            return FALSE;
    /* Programs list the directories on the way to a grant. */
    return aj_landlock_allow(builder->landlock, builder->root, AJ_ACCESS_LIST, "/", error);
}

static gboolean pivot(const Builder *builder, GError **error)
{
    if (fchdir(builder->root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 ||
        umount2(".", MNT_DETACH) < 0)
        return aj_fail_errno(error, "cannot move into the jail's root");
    if (mount(NULL, "/", NULL, MS_REMOUNT | MS_RDONLY | MS_NOSUID | MS_NODEV, NULL) < 0)
        return aj_fail_errno(error, "cannot make the jail's root read-only");
    return TRUE;
}

/*
 * A process that init has forked shows init's file as /proc/PID/exe. On the host's own mount, that
 * link would let the jail change the file.
 */
static gboolean mount_init(Builder *builder, AjWalls *walls, GError **error)
{
    aj_autofd int original = aj_fd_steal(&walls->init);
    aj_autofd int target = make_staging(builder, S_IFREG);

    walls->init = target < 0 ? -1 : aj_mount_clone(original, AJ_MOUNT_INERT | MOUNT_ATTR_RDONLY);
    if (walls->init < 0 || !aj_mount_attach(walls->init, target))
        return fail_to_place(walls->init_path, error);
    return aj_landlock_allow(builder->landlock, walls->init, AJ_ACCESS_READ, walls->init_path,
                             error);
}

gboolean aj_root_enter(AjWalls *walls, GError **error)
{
    const AjPlan *plan = walls->launch->plan;
    const AjStorage *storage = &walls->launch->storage;
    g_auto(Builder) builder = {
        .plan = plan,
        .landlock = &walls->landlock,
        .root = -1,
        .staging = -1,
        .memory = -1,
        .scratch = -1,
        .private_dir = -1,
        .git_copies = -1,
        .attached = g_hash_table_new_full(NULL, NULL, NULL, close_attached),
        .overlays = g_ptr_array_new_with_free_func(close_attached),
    };

    /* A new /proc may be mounted only while the host's is still in the namespace. */
    return begin(&builder, storage, error) && mount_overlays(&builder, storage, error) &&
           (storage->kept_home != NULL ||
            aj_copy_seeds(plan, walls->launch->inputs, builder.private_dir, error)) &&
           place_layout(&builder, error) && mount_init(&builder, walls, error) &&
           aj_builtin_files_place(walls, builder.root, builder.staging, error) &&
           pivot(&builder, error) &&
           aj_walls_send(walls, AJ_INIT_PRIVATE_DIRECTORY, 0, aj_fd_steal(&builder.private_dir),
                         error) &&
           aj_walls_send(walls, AJ_INIT_HANDLE, AJ_HANDLE_STAGING, aj_fd_steal(&builder.staging),
                         error) &&
           aj_walls_send(walls, AJ_INIT_HANDLE, AJ_HANDLE_MEMORY, aj_fd_steal(&builder.memory),
                         error);
}

gboolean aj_root_allow_in_place(const AjMount *mount, AjLandlock *landlock, GError **error)
{
    aj_autofd int fd = check_identity(aj_tree_open(AT_FDCWD, mount->path, O_PATH), mount->grant);

    return fd >= 0 ? aj_landlock_allow(landlock, fd, choose_access(mount), mount->path, error)
                   : fail_to_place(mount->path, error);
}
