#include "changes/compare.h"

#include <fcntl.h>

#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"

typedef struct {
    AjChanges *changes;
    AjCheckpointStore *store;
    const GPtrArray *covered; /* the roots of the saved checkpoint */
    AjSide saved_side;
} Comparison;

static const AjEntry missing = { 0 };

static AjFileState state_of(const AjEntry *entry)
{
    return (AjFileState){ entry->mode, entry->links,    entry->inode,
                          entry->size, entry->modified, entry->changed };
}

static gboolean have_same_id(const AjEntry *a, const AjEntry *b)
{
    return memcmp(&a->content, &b->content, sizeof a->content) == 0;
}

static gboolean is_relinked(const AjEntry *a, const AjEntry *b)
{
    return S_ISREG(a->mode) && MAX(a->links, b->links) > 1 &&
           (a->inode != b->inode || a->links != b->links);
}

static gboolean leads_to_a_root(const GPtrArray *roots, const char *path)
{
    for (guint i = 0; i < roots->len; i++)
        if (aj_path_beneath(roots->pdata[i], path) != NULL)
            return TRUE;
    return FALSE;
}

static GArray *read_directory(const Comparison *comparison, const AjEntry *entry, GError **error)
{
    return S_ISDIR(entry->mode) ? aj_checkpoint_read_directory(comparison->store, entry, error)
                                : g_array_new(FALSE, FALSE, sizeof(AjEntry));
}

static gboolean compare(const Comparison *comparison, AjChange *change, const AjEntry *before,
                        const AjEntry *after, gboolean is_covered, GError **error);

/* Both listings are sorted, so one pass pairs their entries. */
static gboolean compare_contents(const Comparison *comparison, AjChange *directory,
                                 const AjEntry *before, const AjEntry *after, gboolean is_covered,
                                 GError **error)
{
    g_autoptr(GArray) olds = read_directory(comparison, before, error);
    g_autoptr(GArray) news = olds == NULL ? NULL : read_directory(comparison, after, error);

    if (news == NULL)
        return FALSE;
    for (guint i = 0, j = 0; i < olds->len || j < news->len;) {
        int order = i == olds->len   ? 1
                    : j == news->len ? -1
                                     : strcmp(g_array_index(olds, AjEntry, i).name,
                                              g_array_index(news, AjEntry, j).name);
        const AjEntry *old = order <= 0 ? &g_array_index(olds, AjEntry, i++) : &missing;
        const AjEntry *new = order >= 0 ? &g_array_index(news, AjEntry, j++) : &missing;

        if (old->mode == new->mode && have_same_id(old, new) && !is_relinked(old, new))
            continue;

        AjChange *change =
            aj_changes_add(comparison->changes, directory, order <= 0 ? old->name : new->name);
        if (!compare(comparison, change, old, new, is_covered, error))
            return FALSE;
    }
    return TRUE;
}

/* Above the roots nothing was saved. Such a directory differs only if it is needed and missing. */
static void pass_through(AjChange *change, AjSide saved_side)
{
    AjFileState *saved = saved_side == AJ_BEFORE ? &change->before : &change->after;
    AjFileState *now = saved_side == AJ_BEFORE ? &change->after : &change->before;
    aj_autofd int fd = aj_tree_open(AT_FDCWD, change->path, O_PATH | O_NOFOLLOW);
    AjFileState on_disk = { 0 };
    struct stat status;

    if (fd >= 0 && fstat(fd, &status) == 0)
        on_disk = aj_file_state(&status);
    change->differs = S_ISDIR(saved->mode) && !S_ISDIR(on_disk.mode);
    *now = on_disk;
    *saved = change->differs ? (AjFileState){ .mode = S_IFDIR | 0755 } : on_disk;
}

/* Fills in `change`, which is the last entry, or removes it if there is nothing to tell. */
static gboolean compare(const Comparison *comparison, AjChange *change, const AjEntry *before,
                        const AjEntry *after, gboolean is_covered, GError **error)
{
    AjChanges *changes = comparison->changes;
    guint count = changes->all->len;

    change->before = state_of(before);
    change->after = state_of(after);
    change->ids[AJ_BEFORE] = before->content;
    change->ids[AJ_AFTER] = after->content;
    change->unsaved[AJ_BEFORE] = before->unsaved;
    change->unsaved[AJ_AFTER] = after->unsaved;
    change->is_replaced = S_ISDIR(before->mode) && !S_ISDIR(after->mode);
    is_covered = is_covered || aj_path_find_above(comparison->covered, change->path) >= 0;

    gboolean descends = aj_change_is_directory(change) && !aj_change_is_unsaved(change) &&
                        (is_covered || leads_to_a_root(comparison->covered, change->path));
    if (is_covered)
        change->differs = !aj_change_is_unsaved(change) && !aj_change_is_same(change);
    else if (descends)
        pass_through(change, comparison->saved_side);
    if (descends && !compare_contents(comparison, change, before, after, is_covered, error))
        return FALSE;

    gboolean matters = aj_change_is_unsaved(change)
                           ? (before->mode & S_IFMT) != (after->mode & S_IFMT)
                           : change->differs || is_relinked(before, after);
    if (changes->all->len == count && change->parent != NULL && !(is_covered && matters))
        aj_changes_remove_last(changes);
    return TRUE;
}

/*
 * Git's rules and the labels need the project above a path that lies in it. If the project lies in
 * its bare repository, the roots are that repository's entries, and the rules need it above them.
 */
static GPtrArray *find_tops(const AjCheckpoint *saved)
{
    GPtrArray *tops = g_ptr_array_new();
    char *common = saved->common_directory;
    char *outer = *common != '\0' && aj_path_beneath(saved->project, common) != NULL
                      ? common
                      : saved->project;

    for (guint i = 0; i < saved->roots->len; i++) {
        char *root = saved->roots->pdata[i];
        char *top = aj_path_beneath(root, outer) != NULL ? outer : root;

        if (aj_path_find_above(tops, top) < 0)
            g_ptr_array_add(tops, top);
    }
    return tops;
}

AjChanges *aj_changes_from_checkpoint(AjCheckpointStore *store, const AjCheckpoint *saved,
                                      AjSide saved_side, const AjCheckpoint *now,
                                      const GPtrArray *watched, GError **error)
{
    AjSavedSide side = { store, saved_side, find_tops(saved), g_ptr_array_new(), NULL };
    g_autoptr(AjChanges) changes = aj_changes_new(
        &(AjProject){ saved->project, saved->git_directory, saved->common_directory, side.roots,
                      watched != NULL ? watched : side.no_paths, side.no_paths });
    Comparison comparison = { changes, store, saved->roots, saved_side };

    changes->saved = g_memdup2(&side, sizeof side);
    for (guint i = 0; i < side.roots->len; i++) {
        AjChange *root = aj_changes_add_root(changes, side.roots->pdata[i], -1, -1);
        AjEntry entries[2];

        root->top[!saved_side] = aj_tree_open(AT_FDCWD, root->path, O_RDONLY | O_DIRECTORY);
        if (!aj_checkpoint_find_entry(store, saved, root->path, &entries[saved_side], error) ||
            !aj_checkpoint_find_entry(store, now, root->path, &entries[!saved_side], error) ||
            !compare(&comparison, root, &entries[AJ_BEFORE], &entries[AJ_AFTER], FALSE, error))
            return NULL;
    }
    return g_steal_pointer(&changes);
}
