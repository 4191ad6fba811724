#include "jail/mount_table.h"

#include <fcntl.h>

#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "jail/builder.h"

AjMounted *aj_mounted_new(const char *path, const AjMount *mount)
{
    AjMounted *mounted = g_new(AjMounted, 1);
    gboolean is_link = mount != NULL && mount->kind == AJ_MOUNT_LINK;

    *mounted = (AjMounted){
        .path = g_strdup(path),
        .description = mount != NULL ? aj_mount_describe(mount) : g_strdup(""),
        .fd = -1,
        .is_link = is_link,
        .can_move = mount != NULL && !is_link && !aj_mount_is_mask(mount),
    };
    return mounted;
}

void aj_mounted_free(gpointer data)
{
    AjMounted *mounted = data;

    g_free(mounted->path);
    g_free(mounted->description);
    aj_fd_clear(&mounted->fd);
    g_clear_pointer(&mounted->buried, g_ptr_array_unref);
    g_free(mounted->special);
    g_free(mounted);
}

gboolean aj_mounted_is(const AjMounted *mounted, const AjMount *mount)
{
    g_autofree char *description = mount == NULL ? NULL : aj_mount_describe(mount);

    return g_strcmp0(mounted == NULL ? NULL : mounted->description, description) == 0;
}

gboolean aj_mount_can_be_renamed(const AjMount *mount)
{
    return mount->kind != AJ_MOUNT_LINK &&
           (mount->container->kind == AJ_MOUNT_PRIVATE ||
            mount->container->kind == AJ_MOUNT_SCRATCH || aj_mount_needs_mask_below(mount));
}

GHashTable *aj_mount_table_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, NULL, aj_mounted_free);
}

void aj_mount_table_add(GHashTable *table, AjMounted *mounted)
{
    g_hash_table_replace(table, mounted->path, mounted);
}

void aj_mount_table_add_all(GHashTable *table, GPtrArray *list)
{
    g_autoptr(GPtrArray) owned = list;

    while (owned != NULL && owned->len > 0)
        aj_mount_table_add(table, g_ptr_array_steal_index_fast(owned, 0));
}

GPtrArray *aj_mount_table_take_beneath(GHashTable *table, const char *path)
{
    GPtrArray *taken = g_ptr_array_new_with_free_func(aj_mounted_free);
    GHashTableIter each;

    g_hash_table_iter_init(&each, table);
    for (gpointer key, mounted; g_hash_table_iter_next(&each, &key, &mounted);) {
        if (aj_path_beneath(key, path) == NULL || strcmp(key, path) == 0)
            continue;
        g_ptr_array_add(taken, mounted);
        g_hash_table_iter_steal(&each);
    }
    return taken;
}

GPtrArray *aj_mount_table_list_all(GHashTable *table)
{
    GPtrArray *all = g_ptr_array_new();
    GHashTableIter each;

    g_hash_table_iter_init(&each, table);
    for (gpointer mounted; g_hash_table_iter_next(&each, NULL, &mounted);)
        g_ptr_array_add(all, mounted);
    for (guint i = 0; i < all->len; i++)
        if (((AjMounted *)all->pdata[i])->buried != NULL)
            g_ptr_array_extend(all, ((AjMounted *)all->pdata[i])->buried, NULL, NULL);
    return all;
}

int aj_mount_table_open(GHashTable *table, int root, const char *path)
{
    g_autofree char *above = g_strdup(path);

    do {
        const AjMounted *mounted = g_hash_table_lookup(table, above);

        if (mounted == NULL || mounted->fd < 0)
            continue;
        if (strcmp(above, path) == 0)
            return fcntl(mounted->fd, F_DUPFD_CLOEXEC, 0);
        return aj_tree_open(mounted->fd, aj_path_beneath(path, above), O_PATH | O_NOFOLLOW);
    } while (aj_path_pop(above));
    return aj_tree_open(root, path + 1, O_PATH | O_NOFOLLOW);
}
