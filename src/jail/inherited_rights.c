#include "jail/inherited_rights.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/tree.h"
#include "host/mount.h"
#include "jail/builder.h"

#define SECOND_ROOT "second-root"
#define SPECIAL_FILES_IN_JAIL ".agentjail-special"

enum {
    READ_ONLY = AJ_MOUNT_INERT | MOUNT_ATTR_RDONLY,
};

static gboolean prepare(AjLandlock *landlock, int staging, const char *name, AjAccess access,
                        GError **error)
{
    aj_autofd int fd = aj_tree_make(staging, name, S_IFDIR);

    return fd >= 0 ? aj_landlock_allow(landlock, fd, access, "later grants", error)
                   : aj_fail_errno(error, "cannot prepare the jail's root for later grants");
}

gboolean aj_inherited_rights_prepare(AjLandlock *landlock, int staging, GError **error)
{
    return prepare(landlock, staging, SECOND_ROOT, AJ_ACCESS_READ | AJ_ACCESS_CHANGE, error) &&
           prepare(landlock, staging, AJ_SPECIAL_FILES,
                   AJ_ACCESS_CONNECT | AJ_ACCESS_OVERWRITE | AJ_ACCESS_DEVICE, error);
}

gboolean aj_inherited_rights_need_link(const AjPlan *plan, const AjMount *mount)
{
    return aj_mount_is_special(mount) &&
           (aj_mount_holds_devices(mount) ||
            plan->machine.landlock_abi >= AJ_LANDLOCK_ABI_UNIX_SOCKETS);
}

static gboolean has_rule_for_writing(const AjLayout *start, const AjMount *mount)
{
    for (; mount != NULL; mount = mount->container) {
        const AjMount *first = aj_layout_lookup(start, mount->path);

        if ((aj_mount_own_access(first) & AJ_ACCESS_CHANGE) && aj_mount_equal(first, mount))
            return TRUE;
    }
    return FALSE;
}

gboolean aj_inherited_rights_need_root(const AjPlan *plan)
{
    for (guint i = 0; i < plan->layout->mounts->len; i++) {
        const AjMount *mount = plan->layout->mounts->pdata[i];

        if ((aj_mount_access(mount) & AJ_ACCESS_CHANGE) &&
            !has_rule_for_writing(plan->start->layout, mount))
            return TRUE;
    }
    return FALSE;
}

/* A read-only mount does not stop a write to a device, or to a named pipe such as servers keep. */
static gboolean needs_landlock(const AjMount *mount)
{
    static const char *const with_pipes[] = {
        "/run", "/var", "/tmp", "/var/tmp", "/dev/shm", NULL
    };

    return mount->kind == AJ_MOUNT_HOST && !aj_mount_is_writable_host(mount) &&
           (aj_mount_holds_devices(mount) || S_ISFIFO(mount->grant->place.status.st_mode) ||
            g_strv_contains(with_pipes, mount->path));
}

gboolean aj_inherited_rights_check_root(const AjPlan *plan, GError **error)
{
    for (guint i = 0; i < plan->layout->mounts->len; i++) {
        const AjMount *mount = plan->layout->mounts->pdata[i];

        if (!needs_landlock(mount))
            continue;

        g_autofree char *why = g_strdup_printf(
            "a new writable path outside its home and /tmp would let it write to the devices or "
            "named pipes of %s, which it may only read",
            mount->path);
        return aj_fail_not_live(error, why);
    }
    return TRUE;
}

/* Opens the directory as the jail sees it, and mounts it there at first use. */
static int show_special_files(const int *handles, int writable)
{
    aj_autofd int made =
        aj_tree_make(handles[AJ_HANDLE_ROOT_FILES], SPECIAL_FILES_IN_JAIL, S_IFDIR);
    aj_autofd int fd =
        made < 0 ? -1 : aj_tree_open(handles[AJ_HANDLE_ROOT], SPECIAL_FILES_IN_JAIL, O_PATH);

    if (fd < 0 || aj_mount_is_root(fd))
        return aj_fd_steal(&fd);

    aj_autofd int tree = aj_mount_clone(writable, READ_ONLY);
    return tree >= 0 && aj_mount_attach(tree, fd) ? aj_fd_steal(&tree) : -1;
}

int aj_inherited_rights_link_special(const int *handles, int tree, const char *name)
{
    g_autofree char *file = g_build_filename(name, "file", NULL);
    g_autofree char *link = g_build_filename(name, "link", NULL);
    g_autofree char *in_jail = g_build_filename("/", SPECIAL_FILES_IN_JAIL, file, NULL);
    aj_autofd int writable = aj_tree_open(handles[AJ_HANDLE_STAGING], AJ_SPECIAL_FILES, O_PATH);
    aj_autofd int visible = writable < 0 ? -1 : show_special_files(handles, writable);
    aj_autofd int made = visible < 0 ? -1 : aj_mount_make_point(writable, file, tree);
    aj_autofd int target = made < 0 ? -1 : aj_tree_open(visible, file, O_PATH);

    if (target < 0 || !aj_mount_attach(tree, target) || symlinkat(in_jail, writable, link) < 0)
        return -1;

    aj_autofd int source = aj_tree_open(writable, link, O_PATH | O_NOFOLLOW);
    return source < 0 ? -1 : aj_mount_clone(source, READ_ONLY);
}

typedef struct {
    const int *handles;
    GHashTable *moved;
    int files; /* the second root's, writable */
    int root;
} Copy;

static gboolean copy_directory(const Copy *copy, const char *directory);

/* A hard link keeps the Landlock rule of its file. `path` is absolute. */
static gboolean copy_entry(const Copy *copy, const char *path)
{
    aj_autofd int seen = aj_tree_open(copy->handles[AJ_HANDLE_ROOT], path + 1, O_PATH | O_NOFOLLOW);
    struct stat status;

    if (seen < 0 || fstat(seen, &status) < 0 ||
        (S_ISDIR(status.st_mode)
             ? mkdirat(copy->files, path + 1, S_IRWXU)
             : linkat(copy->handles[AJ_HANDLE_ROOT_FILES], path + 1, copy->files, path + 1, 0)) < 0)
        return FALSE;
    if (!aj_mount_is_root(seen))
        return !S_ISDIR(status.st_mode) || copy_directory(copy, path);
    if (strcmp(path, "/proc") == 0)
        return TRUE;

    /* agentjail's own mounts are cloned, since some hide what lies beneath them in the old root. */
    aj_autofd int tree =
        g_hash_table_contains(copy->moved, path) ? aj_fd_steal(&seen) : aj_mount_clone(seen, 0);
    aj_autofd int target = tree < 0 ? -1 : aj_tree_open(copy->root, path + 1, O_PATH);

    return target >= 0 && aj_mount_attach(tree, target);
}

static gboolean copy_directory(const Copy *copy, const char *directory)
{
    aj_autofd int fd = aj_tree_open(copy->handles[AJ_HANDLE_ROOT], directory + 1, O_PATH);
    g_autoptr(GPtrArray) names = aj_tree_list(fd);

    for (guint i = 0; names != NULL && i < names->len; i++) {
        g_autofree char *path = g_build_filename(directory, names->pdata[i], NULL);

        if (!copy_entry(copy, path))
            return FALSE;
    }
    return names != NULL;
}

/* The old root holds staging, so it stays mounted: beneath the new /proc, and with its own. */
static gboolean pivot(const Copy *copy)
{
    aj_autofd int old_proc = aj_tree_open(copy->handles[AJ_HANDLE_ROOT], "proc", O_PATH);
    aj_autofd int proc = old_proc < 0 ? -1 : aj_mount_clone(old_proc, 0);

    return proc >= 0 && fchdir(copy->root) == 0 && syscall(SYS_pivot_root, ".", "proc") == 0 &&
           aj_mount_attach(proc, copy->handles[AJ_HANDLE_ROOT]);
}

gboolean aj_inherited_rights_replace_root(const int *handles, GHashTable *moved, GError **error)
{
    int staging = handles[AJ_HANDLE_STAGING];
    aj_autofd int files = aj_tree_open(staging, SECOND_ROOT, O_PATH);
    aj_autofd int root = files < 0 || fchmodat(staging, SECOND_ROOT, 0755, 0) < 0
                             ? -1
                             : aj_mount_clone(files, READ_ONLY);
    Copy copy = { handles, moved, files, root };

    /* It is filled on top of the old root. In staging, ".." would lead a process there. */
    return (root >= 0 && aj_mount_attach(root, handles[AJ_HANDLE_ROOT]) &&
            copy_directory(&copy, "/") && pivot(&copy) &&
            dup3(root, handles[AJ_HANDLE_ROOT], O_CLOEXEC) >= 0 &&
            dup3(files, handles[AJ_HANDLE_ROOT_FILES], O_CLOEXEC) >= 0) ||
           aj_fail_errno(error, "cannot give the jail a root in which it may write");
}
