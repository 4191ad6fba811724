#include "undo/hard_links.h"

/* The names that one file had in the target. */
typedef struct {
    guint64 inode;
    AjObjectId content;
    gint64 unseen;     /* how many of them have no entry in the changes */
    char *intact;      /* one that is still as it was, or NULL */
    guint64 its_inode; /* the inode that it has now */
} Group;

static void group_free(gpointer data)
{
    g_free(((Group *)data)->intact);
    g_free(data);
}

static gboolean is_linked(const AjChange *change)
{
    return S_ISREG(change->after.mode) && MAX(change->before.links, change->after.links) > 1 &&
           change->kind != AJ_CHANGE_GIT && !aj_change_is_unsaved(change) && !change->is_synthetic;
}

/* Searches the whole target, since nothing else leads from a file to its other names. */
static void find_untouched(const AjRollback *rollback, const char *path, const AjEntry *entry,
                           GHashTable *groups)
{
    Group *group = S_ISREG(entry->mode) ? g_hash_table_lookup(groups, &entry->inode) : NULL;

    if (group != NULL && group->intact == NULL && entry->unsaved == AJ_SAVED &&
        memcmp(&entry->content, &group->content, sizeof group->content) == 0 &&
        aj_changes_find(rollback->changes, path, NULL) == NULL) {
        group->its_inode = aj_changes_stat(rollback->changes, AJ_BEFORE, path, NULL).inode;
        group->intact = group->its_inode != 0 ? g_strdup(path) : NULL;
    }
    if (!S_ISDIR(entry->mode) || entry->unsaved != AJ_SAVED)
        return;

    g_autoptr(GArray) entries =
        aj_checkpoint_read_directory(rollback->store, entry, aj_rollback_error(rollback));
    for (guint i = 0; entries != NULL && i < entries->len; i++) {
        const AjEntry *child = &g_array_index(entries, AjEntry, i);
        g_autofree char *child_path = g_build_filename(path, child->name, NULL);

        find_untouched(rollback, child_path, child, groups);
    }
}

static GHashTable *find_groups(const AjRollback *rollback)
{
    const GPtrArray *all = rollback->changes->all;
    GHashTable *groups = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, group_free);
    guint incomplete = 0;

    for (guint i = 0; i < all->len; i++) {
        const AjChange *change = all->pdata[i];
        Group *group = g_hash_table_lookup(groups, &change->after.inode);

        if (!is_linked(change))
            continue;
        if (group == NULL) {
            group = g_new(Group, 1);
            *group = (Group){ change->after.inode, change->ids[AJ_AFTER],
                              .unseen = change->after.links };
            g_hash_table_insert(groups, &group->inode, group);
            incomplete++;
        }
        incomplete -= --group->unseen == 0;
    }
    if (incomplete > 0) {
        AjEntry top = aj_rollback_find(rollback, rollback->target, "/");

        find_untouched(rollback, "/", &top, groups);
    }
    return groups;
}

void aj_roll_back_hard_links(AjRollback *rollback)
{
    const GPtrArray *all = rollback->changes->all;
    g_autoptr(GHashTable) groups = find_groups(rollback);
    g_autoptr(GHashTable) claimed = g_hash_table_new(g_int64_hash, g_int64_equal);

    /* Of the files with the right content, one of each group keeps its inode. */
    for (guint i = 0; i < all->len; i++) {
        AjChange *change = all->pdata[i];
        Group *group = is_linked(change) ? g_hash_table_lookup(groups, &change->after.inode) : NULL;

        if (group == NULL || change->is_left_out || !aj_change_is_same(change))
            continue;
        if (group->intact == NULL && g_hash_table_add(claimed, &change->before.inode)) {
            group->intact = g_strdup(change->path);
            group->its_inode = change->before.inode;
        }
        change->differs = group->intact == NULL || group->its_inode != change->before.inode;
    }
    for (guint i = 0; i < all->len; i++) {
        AjChange *change = all->pdata[i];
        Group *group = is_linked(change) ? g_hash_table_lookup(groups, &change->after.inode) : NULL;

        if (group != NULL && aj_change_is_applicable(change) && change->content == NULL)
            change->link_to = g_strdup(group->intact);
    }
}
