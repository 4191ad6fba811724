#include "jail/live_mounts.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "host/mount.h"
#include "jail/inherited_rights.h"
#include "jail/mask_files.h"
#include "jail/mount_table.h"
#include "jail/remount.h"
#include "jail/run_in_namespace.h"

struct AjLiveMounts {
    AjRemount remount;
    const AjStorage *storage;
    GHashTable *pins;
    GHashTable *sources;         /* the paths whose masks may have a source in staging or memory */
    const AjGitMasks *git_masks; /* those whose files the jail has; only compared */
    const AjMount *lost;         /* while it is being put back */
    gboolean has_second_root;
    gboolean is_broken;
};

static GHashTable *new_set(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static void add_to_set(gpointer path, G_GNUC_UNUSED gpointer value, gpointer set)
{
    g_hash_table_add(set, g_strdup(path));
}

AjLiveMounts *aj_live_mounts_new(const AjLaunch *launch, const int *handles)
{
    const AjLayout *layout = launch->plan->layout;
    AjLiveMounts *live = g_new(AjLiveMounts, 1);

    *live = (AjLiveMounts){
        .remount = { .handles = handles,
                     .table = aj_mount_table_new(),
                     .parked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                                     (GDestroyNotify)g_ptr_array_unref),
                     g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free) },
        .storage = &launch->storage,
        .pins = new_set(),
        .sources = new_set(),
        .git_masks = launch->plan->git_masks,
    };
    g_hash_table_foreach(layout->pins, add_to_set, live->pins);
    for (guint i = 1; i < layout->mounts->len; i++) {
        const AjMount *mount = layout->mounts->pdata[i];
        AjMounted *mounted = aj_mounted_new(mount->path, mount);

        mounted->has_mount_below = aj_mount_needs_mask_below(mount);
        if (aj_mount_can_be_renamed(mount))
            mounted->fd = aj_tree_open(handles[AJ_HANDLE_ROOT], mount->path + 1, O_PATH);
        aj_mount_table_add(live->remount.table, mounted);
    }
    return live;
}

void aj_live_mounts_free(AjLiveMounts *live)
{
    g_hash_table_unref(live->remount.table);
    g_hash_table_unref(live->remount.parked);
    g_hash_table_unref(live->remount.made);
    aj_frozen_clear(&live->remount.frozen);
    g_hash_table_unref(live->pins);
    g_hash_table_unref(live->sources);
    g_free(live);
}

void aj_live_mounts_note(AjLiveMounts *live, const AjMount *mask)
{
    if (!g_hash_table_contains(live->remount.table, mask->path))
        aj_mount_table_add(live->remount.table, aj_mounted_new(mask->path, mask));
}

/* Changes each topmost path that differs, and counts them. */
static gboolean change_once(AjLiveMounts *live, GHashTable *wanted, guint *count, GError **error)
{
    GHashTable *table = live->remount.table;
    g_autoptr(GHashTable) all = new_set();
    g_autoptr(GHashTable) changed = g_hash_table_new(g_str_hash, g_str_equal);

    g_hash_table_foreach(table, add_to_set, all);
    g_hash_table_foreach(wanted, add_to_set, all);

    g_autoptr(GList) paths = g_list_sort(g_hash_table_get_keys(all), (GCompareFunc)strcmp);
    for (const GList *path = paths; path != NULL; path = path->next) {
        const AjMount *mount = g_hash_table_lookup(wanted, path->data);

        if (aj_mounted_is(g_hash_table_lookup(table, path->data), mount) ||
            aj_path_lookup_deepest(changed, path->data) != NULL)
            continue;
        g_hash_table_add(changed, path->data);
        if (!aj_remount(&live->remount, path->data, mount, error))
            return FALSE;
    }
    *count = g_hash_table_size(changed);
    return TRUE;
}

static gboolean add_pins(AjLiveMounts *live, GError **error)
{
    g_autoptr(GList) paths = g_hash_table_get_keys(live->remount.plan->layout->pins);

    for (const GList *path = paths; path != NULL; path = path->next)
        if (g_hash_table_add(live->pins, g_strdup(path->data)) &&
            !aj_builder_pin(&live->remount.builder, path->data, error))
            return FALSE;
    return TRUE;
}

static gboolean change_mounts(AjLiveMounts *live, GError **error)
{
    AjRemount *remount = &live->remount;
    const AjPlan *plan = remount->plan;
    g_autoptr(GHashTable) wanted = g_hash_table_new(g_str_hash, g_str_equal);

    if (!live->has_second_root && aj_inherited_rights_need_root(plan)) {
        aj_remount_stop_jail(remount);
        live->has_second_root = TRUE;
        live->is_broken =
            !aj_inherited_rights_replace_root(remount->handles, remount->table, error);
    }
    if (live->is_broken || !aj_builder_mount_overlays(&remount->builder, live->storage, error) ||
        !add_pins(live, error))
        return FALSE;

    for (guint i = 1; i < remount->wanted->len; i++)
        g_hash_table_insert(wanted, ((AjMount *)remount->wanted->pdata[i])->path,
                            remount->wanted->pdata[i]);
    for (guint count = 1; count > 0;)
        if (!change_once(live, wanted, &count, error))
            return FALSE;
    aj_remount_tidy(remount);

    if (plan->git_masks == live->git_masks)
        return TRUE;
    live->git_masks = plan->git_masks;
    return aj_mask_files_place(plan->git_masks, remount->builder.root_files,
                               remount->builder.staging, error);
}

/* The host's mounts can be cloned only from a namespace that the jail's user namespace owns. */
static gboolean work_inside(gpointer data, GError **error)
{
    AjLiveMounts *live = data;
    const int *handles = live->remount.handles;
    AjBuilder *builder = &live->remount.builder;

    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return aj_fail_errno(error, "cannot make a mount namespace for the grant");

    aj_autofd int host = open("/", O_PATH | O_CLOEXEC);
    aj_autofd int host_namespace = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);

    *builder = (AjBuilder){ .overlaid = live->remount.plan->overlaid,
                            .root_files = handles[AJ_HANDLE_ROOT_FILES],
                            .staging = handles[AJ_HANDLE_STAGING],
                            .memory = handles[AJ_HANDLE_MEMORY],
                            .host = host,
                            .jail_namespace = handles[AJ_HANDLE_MOUNT_NAMESPACE],
                            .host_namespace = host_namespace,
                            .takes_saved_files = live->lost != NULL };
    if (host < 0 || host_namespace < 0 || setns(builder->jail_namespace, CLONE_NEWNS) < 0)
        return aj_fail_errno(error, "cannot join the jail's namespaces");

    gboolean done = aj_builder_open_storage(builder, live->storage, error) &&
                    (live->lost != NULL ? aj_remount_restore(&live->remount, live->lost, error)
                                        : change_mounts(live, error));

    aj_builder_close_storage(builder);
    return done;
}

/* This never descends, since the host's files may be mounted there. */
static void remove_mount_point(int directory, const char *name)
{
    if (unlinkat(directory, name, AT_REMOVEDIR) < 0 && errno == ENOTDIR)
        unlinkat(directory, name, 0);
}

static gboolean remove_unwanted_pin(gpointer path, G_GNUC_UNUSED gpointer value, gpointer data)
{
    const AjRemount *remount = data;

    if (g_hash_table_contains(remount->plan->layout->pins, path))
        return FALSE;

    g_autofree char *name = aj_builder_pin_name(path);
    remove_mount_point(remount->handles[AJ_HANDLE_STAGING], name);
    return TRUE;
}

static void remove_unused_sources(AjLiveMounts *live)
{
    const int *handles = live->remount.handles;
    g_autoptr(GPtrArray) all = aj_mount_table_list_all(live->remount.table);
    g_autoptr(GHashTable) used = g_hash_table_new(g_str_hash, g_str_equal);
    aj_autofd int specials = aj_tree_open(handles[AJ_HANDLE_STAGING], AJ_SPECIAL_FILES, O_PATH);
    aj_autofd int masks = aj_tree_open(handles[AJ_HANDLE_MEMORY], AJ_MASKS_IN_MEMORY, O_PATH);
    g_autoptr(GPtrArray) names = aj_tree_list(specials);
    g_autoptr(GList) paths = g_hash_table_get_keys(live->sources);

    for (guint i = 0; i < all->len; i++) {
        const AjMounted *mounted = all->pdata[i];

        g_hash_table_add(used, mounted->path);
        if (mounted->special != NULL)
            g_hash_table_add(used, mounted->special);
    }
    for (guint i = 0; names != NULL && i < names->len; i++)
        if (!g_hash_table_contains(used, names->pdata[i]))
            aj_tree_remove(specials, names->pdata[i]);
    for (const GList *path = paths; path != NULL; path = path->next) {
        if (g_hash_table_contains(used, path->data))
            continue;

        g_autofree char *name = aj_mount_source_name(path->data);

        aj_tree_remove(handles[AJ_HANDLE_STAGING], name);
        unlinkat(masks, name, 0);
        g_hash_table_remove(live->sources, path->data);
    }
}

/*
 * When a mount point is removed from outside its namespace, the kernel cuts the tree off in one
 * piece. umount would also part it from its masks, for a process that still has a directory of it
 * open. Landlock then finds no root above the tree, and refuses to open its files.
 */
static gboolean cut_off_old_trees(AjLiveMounts *live, GError **error)
{
    g_hash_table_remove_all(live->remount.parked);
    if (!aj_tree_remove(live->remount.handles[AJ_HANDLE_ROOT_FILES], AJ_MOVED_ASIDE))
        return aj_fail_errno(error, "cannot take old mounts out of the jail");
    g_hash_table_foreach_remove(live->pins, remove_unwanted_pin, &live->remount);
    remove_unused_sources(live);
    return TRUE;
}

gboolean aj_live_mounts_follow(AjLiveMounts *live, const AjPlan *plan, const GPtrArray *wanted,
                               GError **error)
{
    AjRemount *remount = &live->remount;
    const int *handles = remount->handles;

    if (live->is_broken)
        return aj_fail(error, "its root is half replaced");
    if ((live->has_second_root || aj_inherited_rights_need_root(plan)) &&
        !aj_inherited_rights_check_root(plan, error))
        return FALSE;

    remount->plan = plan;
    remount->wanted = wanted;
    for (guint i = 1; i < wanted->len; i++)
        add_to_set(((AjMount *)wanted->pdata[i])->path, NULL, live->sources);

    gboolean done =
        aj_run_in_user_namespace(handles[AJ_HANDLE_MOUNT_NAMESPACE], work_inside, live, error);

    remove_mount_point(handles[AJ_HANDLE_STAGING], AJ_NEW_TREE);
    if (!done || !cut_off_old_trees(live, error))
        return FALSE;
    aj_freezer_continue(handles[AJ_HANDLE_PROC], &remount->frozen);
    return TRUE;
}

gboolean aj_live_mounts_is_lost(const AjLiveMounts *live, const AjMount *mount)
{
    const AjMounted *mounted = g_hash_table_lookup(live->remount.table, mount->path);
    struct statx held;
    struct statx seen;

    if (mounted == NULL || mounted->fd < 0)
        return FALSE;

    aj_autofd int fd =
        aj_tree_open(live->remount.handles[AJ_HANDLE_ROOT], mount->path + 1, O_PATH | O_NOFOLLOW);
    if (fd < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
    return !aj_mount_is_root(fd) ||
           (statx(mounted->fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &held) == 0 &&
            statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &seen) == 0 &&
            held.stx_mnt_id != seen.stx_mnt_id);
}

gboolean aj_live_mounts_restore(AjLiveMounts *live, const AjPlan *plan, const GPtrArray *wanted,
                                const AjMount *mount, GError **error)
{
    AjRemount *remount = &live->remount;
    const int *handles = remount->handles;

    remount->plan = plan;
    remount->wanted = wanted;
    live->lost = mount;

    gboolean done =
        aj_run_in_user_namespace(handles[AJ_HANDLE_MOUNT_NAMESPACE], work_inside, live, error);

    live->lost = NULL;
    remove_mount_point(handles[AJ_HANDLE_STAGING], AJ_NEW_TREE);
    done &= cut_off_old_trees(live, done ? error : NULL);
    aj_freezer_continue(handles[AJ_HANDLE_PROC], &remount->frozen);
    return done;
}
