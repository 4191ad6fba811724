#include "jail/remount.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "host/mount.h"
#include "jail/inherited_rights.h"
#include "jail/mount_table.h"

enum {
    MAX_ATTEMPTS = 20,
};

void aj_remount_stop_jail(AjRemount *remount)
{
    if (remount->frozen.count == 0)
        aj_freezer_stop_promptly(remount->handles[AJ_HANDLE_PROC], &remount->frozen);
}

static int open_in_jail(const AjRemount *remount, const char *path)
{
    return aj_mount_table_open(remount->table, remount->handles[AJ_HANDLE_ROOT], path);
}

static gboolean is_beneath(const AjMount *mount, const char *path)
{
    return aj_path_beneath(mount->path, path) != NULL && strcmp(mount->path, path) != 0;
}

/* umount takes only a path, and the jail's /proc has no entry for this process. */
static gboolean unmount(const AjRemount *remount, int fd)
{
    g_autofree char *path = aj_fd_path(fd);

    return fchdir(remount->builder.host) == 0 && umount2(path + 1, MNT_DETACH) == 0;
}

/* Leaves *tree at -1 if the mount is gone, since its mount point or its source was removed. */
static gboolean move_aside(AjRemount *remount, const AjMounted *mounted, int *tree)
{
    aj_autofd int fd = open_in_jail(remount, mounted->path);

    if (fd < 0 || !aj_mount_is_root(fd))
        return fd >= 0 || errno == ENOENT || errno == ENOTDIR || errno == ELOOP;

    g_autofree char *name = g_strdup_printf(AJ_MOVED_ASIDE "/%u", remount->count++);
    aj_autofd int made = aj_mount_make_point(remount->handles[AJ_HANDLE_ROOT_FILES], name, fd);
    aj_autofd int target =
        made < 0 ? -1 : aj_tree_open(remount->handles[AJ_HANDLE_ROOT], name, O_PATH);

    if (target < 0)
        return FALSE;
    /* The kernel moves no mount of a deleted file, as after an editor's save. It holds no mask. */
    if (!aj_mount_attach(fd, target))
        return (errno == ENOENT && unmount(remount, fd)) || (errno == EINVAL && mounted->fd >= 0);
    *tree = aj_fd_steal(&fd);
    return TRUE;
}

/* Takes the top mount at `path` away. Returns it, holding its tree, and then those inside it. */
static GPtrArray *lift(AjRemount *remount, const char *path, GError **error)
{
    AjMounted *top = g_hash_table_lookup(remount->table, path);
    int tree = -1;

    if (!top->is_link && !move_aside(remount, top, &tree)) {
        aj_fail_errno(error, "cannot take %s out of the jail", path);
        return NULL;
    }

    GPtrArray *lifted = aj_mount_table_take_beneath(remount->table, path);

    g_hash_table_steal(remount->table, path);
    g_ptr_array_insert(lifted, 0, top);
    aj_fd_clear(&top->fd);
    top->fd = tree;
    if (top->has_mount_below) {
        AjMounted *below = aj_mounted_new(path, NULL);

        below->buried = g_steal_pointer(&top->buried);
        aj_mount_table_add(remount->table, below);
    }
    aj_mount_table_add_all(remount->table, g_steal_pointer(&top->buried));
    return lifted;
}

/* Processes work in mounts such as the project's, so those are moved and not made again. */
static gboolean park_beneath(AjRemount *remount, const char *path, GError **error)
{
    for (guint i = 0; i < remount->wanted->len; i++) {
        const AjMount *mount = remount->wanted->pdata[i];
        const AjMounted *mounted =
            is_beneath(mount, path) ? g_hash_table_lookup(remount->table, mount->path) : NULL;

        if (mounted == NULL || !mounted->can_move || !aj_mounted_is(mounted, mount))
            continue;
        aj_remount_stop_jail(remount);

        g_autoptr(GPtrArray) lifted = lift(remount, mount->path, error);
        if (lifted == NULL)
            return FALSE;
        if (((AjMounted *)lifted->pdata[0])->fd >= 0)
            g_hash_table_insert(remount->parked, g_strdup(mount->path), g_steal_pointer(&lifted));
    }
    return TRUE;
}

static GPtrArray *find_parked(const AjRemount *remount, const AjMount *mount)
{
    GPtrArray *parked = g_hash_table_lookup(remount->parked, mount->path);

    return parked != NULL && aj_mounted_is(parked->pdata[0], mount) ? parked : NULL;
}

/* Returns a record whose `fd` is the detached tree. */
static AjMounted *make_tree(AjRemount *remount, const AjMount *mount)
{
    g_autoptr(AjMounted) made = aj_mounted_new(mount->path, mount);
    aj_autofd int tree = aj_builder_make_tree(&remount->builder, mount);

    if (tree >= 0 && aj_inherited_rights_need_link(remount->plan, mount)) {
        made->special = g_strdup_printf("%u", remount->count++);
        made->fd = aj_inherited_rights_link_special(remount->handles, tree, made->special);
    } else {
        made->fd = aj_fd_steal(&tree);
    }
    return made->fd < 0 ? NULL : g_steal_pointer(&made);
}

static gboolean attach(const AjRemount *remount, const AjMount *mount, int container,
                       AjMounted *made)
{
    AjMount as_made = *mount;

    /* A link may stand for a directory of devices. */
    as_made.is_directory &= made->special == NULL;
    made->has_mount_below = aj_mount_needs_mask_below(&as_made);
    return aj_builder_attach(&remount->builder, &as_made, container, made->fd);
}

/* Returns the record of what it has put at the mount's path, or NULL. */
static AjMounted *place_inside(AjRemount *remount, const AjMount *mount, int container)
{
    const AjBuilder *builder = &remount->builder;

    if (aj_builder_is_displaced(builder, mount))
        return aj_mounted_new(mount->path, mount);
    if (mount->kind == AJ_MOUNT_LINK)
        return aj_builder_make_link(builder, mount, container) ? aj_mounted_new(mount->path, mount)
                                                               : NULL;
    if (find_parked(remount, mount) != NULL)
        return aj_builder_cover(builder, mount, container) ? aj_mounted_new(mount->path, NULL)
                                                           : NULL;

    g_autoptr(AjMounted) made = make_tree(remount, mount);
    return made != NULL && attach(remount, mount, container, made) ? g_steal_pointer(&made) : NULL;
}

/* Adds the mounts inside `top` to `built`, which so far has only the record of `top`. */
static gboolean fill(AjRemount *remount, const AjMount *top, GPtrArray *built, GError **error)
{
    g_autoptr(GHashTable) containers = g_hash_table_new(NULL, NULL);
    AjMounted *first = built->pdata[0];
    aj_autofd int place = aj_tree_make(remount->builder.staging, AJ_NEW_TREE, S_IFDIR);

    if (place < 0 || !aj_mount_attach(first->fd, place))
        return aj_builder_fail(top->path, error);
    g_hash_table_insert(containers, (gpointer)top, first);
    for (guint i = 0; i < remount->wanted->len; i++) {
        const AjMount *mount = remount->wanted->pdata[i];
        const AjMounted *container = g_hash_table_lookup(containers, mount->container);

        /* A parked mount needs its place held only among the host's files. */
        if (container == NULL || container->fd < 0 ||
            (mount->container->kind != AJ_MOUNT_HOST && find_parked(remount, mount) != NULL))
            continue;

        AjMounted *made = place_inside(remount, mount, container->fd);
        if (made == NULL)
            return aj_builder_fail(mount->path, error);
        g_ptr_array_add(built, made);
        if (mount->is_directory)
            g_hash_table_insert(containers, (gpointer)mount, made);
        else if (!aj_mount_can_be_renamed(mount))
            aj_fd_clear(&made->fd);
    }
    for (guint i = 0; i < remount->wanted->len; i++) {
        AjMounted *made = g_hash_table_lookup(containers, remount->wanted->pdata[i]);

        if (made != NULL && made != first && !aj_mount_can_be_renamed(remount->wanted->pdata[i]))
            aj_fd_clear(&made->fd);
    }
    return TRUE;
}

/* Returns records as lift() does. */
static GPtrArray *build(AjRemount *remount, const AjMount *mount, GError **error)
{
    g_autoptr(GPtrArray) built = g_ptr_array_new_with_free_func(aj_mounted_free);
    AjMounted *top = make_tree(remount, mount);

    if (top == NULL) {
        aj_builder_fail(mount->path, error);
        return NULL;
    }
    g_ptr_array_add(built, top);
    return !mount->is_directory || top->special != NULL || fill(remount, mount, built, error)
               ? g_steal_pointer(&built)
               : NULL;
}

static gboolean discard(AjRemount *remount, const char *path, GError **error)
{
    g_autoptr(GPtrArray) lifted = lift(remount, path, error);

    /* This fails while a file is open for writing. Landlock stops most writes anyway. */
    if (lifted != NULL)
        aj_mount_restrict(((AjMounted *)lifted->pdata[0])->fd, MOUNT_ATTR_RDONLY);
    return lifted != NULL;
}

/* The old mount stays below the new one, out of reach by its path. */
static gboolean cover(AjRemount *remount, AjMounted *old, AjMounted *top)
{
    aj_autofd int target = open_in_jail(remount, old->path);

    top->has_mount_below = target >= 0 && aj_mount_is_root(target);
    if (target < 0 || !aj_mount_attach(top->fd, target))
        return FALSE;
    top->buried = g_steal_pointer(&old->buried);
    g_ptr_array_unref(aj_mount_table_take_beneath(remount->table, old->path));
    return TRUE;
}

static gboolean put_in_place(AjRemount *remount, const AjMount *mount, GPtrArray *tree,
                             GError **error)
{
    AjMounted *old = g_hash_table_lookup(remount->table, mount->path);
    AjMounted *top = tree->pdata[0];

    if (old != NULL && (old->has_mount_below || mount->container->kind != AJ_MOUNT_HOST)) {
        aj_remount_stop_jail(remount);
        if (!discard(remount, mount->path, error))
            return FALSE;
        old = g_hash_table_lookup(remount->table, mount->path);
    }

    aj_autofd int container = open_in_jail(remount, mount->container->path);
    if (old != NULL ? !cover(remount, old, top)
                    : container < 0 || !attach(remount, mount, container, top))
        return aj_builder_fail(mount->path, error);
    if (old == NULL)
        top->buried = aj_mount_table_take_beneath(remount->table, mount->path);
    top->can_move = !aj_mount_is_mask(mount);
    if (!aj_mount_can_be_renamed(mount))
        aj_fd_clear(&top->fd);
    aj_mount_table_add_all(remount->table, g_ptr_array_ref(tree));
    g_hash_table_remove(remount->parked, mount->path);
    return TRUE;
}

static gboolean would_uncover(const AjRemount *remount, const AjMounted *old)
{
    for (guint i = 0; old->buried == NULL && i < remount->wanted->len; i++) {
        const AjMount *mount = remount->wanted->pdata[i];

        if (is_beneath(mount, old->path) && aj_mount_is_mask(mount))
            return TRUE;
    }
    return FALSE;
}

/* An empty file or directory would look as if it were the host's. */
static void remove_mount_point(const AjRemount *remount, const AjMount *container, const char *path)
{
    aj_autofd int fd = open_in_jail(remount, container->path);
    aj_autofd int writable =
        fd < 0 ? -1 : aj_builder_open_writable(&remount->builder, container, fd);
    g_autofree char *each = g_strdup(path);

    do {
        g_autofree char *parent_path = g_path_get_dirname(aj_path_beneath(each, container->path));
        aj_autofd int parent = aj_tree_open(writable, parent_path, O_PATH);
        const char *name = strrchr(each, '/') + 1;
        struct stat status;

        if (parent < 0 || fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            (S_ISREG(status.st_mode) && status.st_size > 0) ||
            unlinkat(parent, name, S_ISDIR(status.st_mode) ? AT_REMOVEDIR : 0) < 0)
            return;
    } while (container->kind == AJ_MOUNT_EMPTY && aj_path_pop(each) &&
             strcmp(each, container->path) != 0);
}

static gboolean take_away(AjRemount *remount, const char *path, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(path);
    const AjMount *container = aj_layout_lookup(remount->plan->layout, parent);

    if (container->kind == AJ_MOUNT_HOST &&
        would_uncover(remount, g_hash_table_lookup(remount->table, path)))
        return aj_fail_not_live(error, "files would be without their masks for a moment");
    if (!park_beneath(remount, path, error))
        return FALSE;
    while (g_hash_table_contains(remount->table, path))
        if (!discard(remount, path, error))
            return FALSE;
    if (container->kind != AJ_MOUNT_HOST)
        remove_mount_point(remount, container, path);
    return TRUE;
}

static gboolean is_missing(const AjRemount *remount, const char *path)
{
    aj_autofd int fd = open_in_jail(remount, path);

    return fd < 0 && errno == ENOENT;
}

static void note_missing(AjRemount *remount, const AjMount *mount)
{
    const AjMount *container = mount->container;
    g_autofree char *each = g_strdup(mount->path);

    if (container->kind != AJ_MOUNT_PRIVATE && container->kind != AJ_MOUNT_SCRATCH)
        return;
    for (; strcmp(each, container->path) != 0 && is_missing(remount, each); aj_path_pop(each))
        g_hash_table_insert(remount->made, g_strdup(each), g_strdup(container->path));
}

void aj_remount_tidy(AjRemount *remount)
{
    g_autoptr(GList) paths =
        g_list_sort(g_hash_table_get_keys(remount->made), (GCompareFunc)strcmp);

    for (const GList *path = g_list_last(paths); path != NULL; path = path->prev) {
        const AjMount *container = aj_layout_lookup(remount->plan->layout, path->data);

        /* It is in use, or a later mount covers it. */
        if (container->kind == AJ_MOUNT_HOST ||
            strcmp(container->path, g_hash_table_lookup(remount->made, path->data)) != 0)
            continue;
        remove_mount_point(remount, container, path->data);
        if (is_missing(remount, path->data))
            g_hash_table_remove(remount->made, path->data);
    }
}

/* What the mount has covered would show at the place to which it was renamed. */
static gboolean discard_uncovered(AjRemount *remount, const char *path, GError **error)
{
    for (;;) {
        g_autoptr(GList) paths =
            g_list_sort(g_hash_table_get_keys(remount->table), (GCompareFunc)strcmp);
        const GList *each = paths;

        while (each != NULL && aj_path_beneath(each->data, path) == NULL)
            each = each->next;
        if (each == NULL)
            return TRUE;

        g_autofree char *uncovered = g_strdup(each->data);
        if (!discard(remount, uncovered, error))
            return FALSE;
    }
}

/* The other jail may still be removing the directories above the mount. */
static gboolean put_back(AjRemount *remount, const AjMount *mount, GPtrArray *tree, GError **error)
{
    for (int attempt = 1; attempt < MAX_ATTEMPTS; attempt++)
        if (put_in_place(remount, mount, tree, NULL))
            return TRUE;
    return put_in_place(remount, mount, tree, error);
}

gboolean aj_remount_restore(AjRemount *remount, const AjMount *mount, GError **error)
{
    aj_remount_stop_jail(remount);

    g_autoptr(GPtrArray) lifted = lift(remount, mount->path, error);
    g_autoptr(GPtrArray) tree = NULL;

    if (lifted == NULL)
        return FALSE;
    /* A renamed mount moves back with the processes in it. A removed one must be made again. */
    if (discard_uncovered(remount, mount->path, error))
        tree = ((AjMounted *)lifted->pdata[0])->fd >= 0 ? g_ptr_array_ref(lifted)
                                                        : build(remount, mount, error);
    if (tree != NULL && put_back(remount, mount, tree, error))
        return TRUE;

    /* The records stay, or every later change would try this again, and fail. */
    for (guint i = 0; i < lifted->len; i++)
        aj_fd_clear(&((AjMounted *)lifted->pdata[i])->fd);
    aj_mount_table_add_all(remount->table, g_steal_pointer(&lifted));
    return FALSE;
}

gboolean aj_remount(AjRemount *remount, const char *path, const AjMount *mount, GError **error)
{
    if (mount == NULL)
        return take_away(remount, path, error);

    note_missing(remount, mount);
    if (mount->kind == AJ_MOUNT_LINK || aj_builder_is_displaced(&remount->builder, mount)) {
        if (g_hash_table_contains(remount->table, path) && !take_away(remount, path, error))
            return FALSE;

        aj_autofd int container = open_in_jail(remount, mount->container->path);
        AjMounted *made = place_inside(remount, mount, container);

        if (made != NULL)
            aj_mount_table_add(remount->table, made);
        return made != NULL || aj_builder_fail(path, error);
    }
    if (!park_beneath(remount, path, error))
        return FALSE;

    GPtrArray *parked = find_parked(remount, mount);
    g_autoptr(GPtrArray) tree =
        parked != NULL ? g_ptr_array_ref(parked) : build(remount, mount, error);

    return tree != NULL && put_in_place(remount, mount, tree, error);
}
