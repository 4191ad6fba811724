#include "changes/destroyed.h"

#include "changes/compare.h"
#include "changes/history.h"
#include "changes/ignored.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "git/index.h"
#include "git/refs.h"
#include "git/repository.h"

/* The changes are those that `undo` would make. */
#define NOW AJ_BEFORE
#define THEN AJ_AFTER

enum {
    MOST_NAMED = 6,
    LARGEST_READ = 16 << 20,
    /* Enough to reach the parts of a stash, and what the run has committed and then changed. */
    ANCESTORS = 50,
};

static guint hash_id(gconstpointer id)
{
    return *(const guint *)id;
}

static gboolean are_same_ids(gconstpointer a, gconstpointer b)
{
    return memcmp(a, b, sizeof(AjObjectId)) == 0;
}

static gboolean is_in_git(const AjChange *change, const AjChanges *changes)
{
    const char *common = changes->project.common_directory;

    return aj_path_beneath(change->path, changes->project.path) == NULL ||
           aj_is_under_dot_git(change->path + strlen(changes->project.path)) ||
           strcmp(change->path, common) == 0;
}

/* A repack removes objects too, but writes a new pack for them. */
static gboolean has_lost_objects(const AjChanges *changes, guint index)
{
    const AjChange *objects = changes->all->pdata[index];
    gboolean has_removed = FALSE;
    gboolean has_new_pack = FALSE;

    for (guint i = index + 1; i < changes->all->len; i++) {
        const AjChange *change = changes->all->pdata[i];
        const char *name = aj_path_beneath(change->path, objects->path);

        if (name == NULL)
            break;
        if (!change->differs || !aj_text_matches("[0-9a-f]{2}/[0-9a-f]+|pack/.+\\.pack", name))
            continue;
        if (change->before.mode != 0 && change->after.mode != 0 &&
            !are_same_ids(&change->ids[NOW], &change->ids[THEN]))
            return TRUE;
        has_removed |= change->before.mode == 0;
        has_new_pack |= change->after.mode == 0 && *name == 'p';
    }
    return has_removed && !has_new_pack;
}

static void find_wrecked_repositories(const AjChanges *changes, GPtrArray *names)
{
    for (guint i = 0; i < changes->all->len; i++) {
        const AjChange *change = changes->all->pdata[i];

        if (strcmp(change->name, "objects") == 0 && is_in_git(change, changes) &&
            has_lost_objects(changes, i))
            g_ptr_array_add(
                names,
                g_strconcat("the history in ",
                            change->parent != NULL ? change->parent->label : change->label, NULL));
    }
}

/* A stash that was popped has changed the files that it held. */
static gboolean was_applied(const AjChanges *changes, const AjCommit *stash)
{
    for (char **file = stash->files; *file != NULL; file++)
        if (aj_change_is_applicable(aj_changes_find(changes, changes->project.path, *file)))
            return TRUE;
    return FALSE;
}

/* Another stash moves the ref too, and leaves this one in the ref's log. */
static gboolean is_still_stashed(const AjChanges *changes, const char *id)
{
    g_autoptr(GString) log = aj_changes_read(changes, NOW, changes->project.common_directory,
                                             "logs/refs/stash", LARGEST_READ);

    return log != NULL && strstr(log->str, id) != NULL;
}

/* A branch that has only moved is in its reflog, so only removed refs count. */
static void find_lost_refs(const AjChanges *changes, GPtrArray *names)
{
    g_autoptr(AjDiffer) differ = aj_differ_new(NULL, changes->project.common_directory);
    g_auto(AjHistory) history;

    aj_history_init(&history);
    aj_history_read_refs(&history, changes);
    for (guint i = history.refs->len; i > 0; i--) {
        AjMovedRef *ref = &g_array_index(history.refs, AjMovedRef, i - 1);

        if (ref->after != NULL && ref->before != NULL &&
            (strcmp(ref->name, "refs/stash") != 0 || is_still_stashed(changes, ref->after)))
            g_clear_pointer(&ref->after, g_free);
    }
    aj_history_read_commits(&history, changes, differ);

    for (guint i = 0; i < history.refs->len * history.commits->len; i++) {
        const AjMovedRef *ref = &g_array_index(history.refs, AjMovedRef, i / history.commits->len);
        const AjCommit *commit =
            &g_array_index(history.commits, AjCommit, i % history.commits->len);

        if (g_strcmp0(ref->after, commit->id) != 0)
            continue;
        if (g_str_has_prefix(ref->name, "refs/heads/"))
            g_ptr_array_add(names,
                            g_strconcat("the branch ", ref->name + strlen("refs/heads/"), NULL));
        else if (strcmp(ref->name, "refs/stash") == 0 && !was_applied(changes, commit))
            g_ptr_array_add(names, g_strdup("a stash"));
    }
}

/* An edit keeps most of a text's lines. Any other content counts if most of its size is gone. */
static gboolean is_mostly_gone(const AjChange *change)
{
    if ((change->before.mode & S_IFMT) != (change->after.mode & S_IFMT) || change->before.size == 0)
        return TRUE;

    g_autoptr(GString) then = aj_change_read(change, THEN, LARGEST_READ);
    g_autoptr(GString) now = aj_change_read(change, NOW, LARGEST_READ);
    if (then == NULL || now == NULL || strlen(then->str) != then->len)
        return change->before.size < change->after.size / 2;

    g_autoptr(GHashTable) present = g_hash_table_new(g_str_hash, g_str_equal);
    int balance = 0;

    for (char *rest = now->str, *line; (line = strsep(&rest, "\n")) != NULL;)
        g_hash_table_add(present, g_strstrip(line));
    for (char *rest = g_strchomp(then->str), *line; (line = strsep(&rest, "\n")) != NULL;)
        balance += g_hash_table_contains(present, g_strstrip(line)) ? 1 : -1;
    return balance < 0;
}

static void version_clear(gpointer version)
{
    g_free(((AjGitVersion *)version)->id);
}

static GString *read_then(const char *path, gconstpointer changes)
{
    return aj_changes_read(changes, THEN, path, NULL, AJ_REFS_MAX_BYTES);
}

static void add_tip(AjRefs *refs, const char *name, GPtrArray *tips)
{
    g_autofree char *value = aj_refs_read(refs, name);
    char *id = value == NULL || aj_git_is_object_id(value) ? g_steal_pointer(&value)
                                                           : aj_refs_read(refs, value);

    if (aj_git_is_object_id(id))
        g_ptr_array_add(tips, id);
    else
        g_free(id);
}

typedef struct {
    const AjChanges *changes;
    const char *path;
    const char *git_directory; /* NULL if there is none */
    const char *common_directory;
} Checkout;

/* The index knows the ids of large files too, and of those that git converts, as for CRLF or LFS.
 */
static GPtrArray *read_staged(const Checkout *checkout, const GPtrArray *files, AjSide side,
                              gsize hash_length)
{
    g_autofree AjIndexQuery *queries = g_new(AjIndexQuery, files->len);

    for (guint i = 0; i < files->len; i++) {
        const AjChange *change = files->pdata[i];
        const AjFileState *state = side == NOW ? &change->before : &change->after;

        queries[i] = (AjIndexQuery){ aj_path_beneath(change->path, checkout->path), state->size,
                                     state->modified };
    }
    return aj_index_find_unchanged(
        aj_changes_open(checkout->changes, side, checkout->git_directory, "index"), hash_length,
        queries, files->len);
}

/* Returns an AjGitVersion for one side of each file, which says whether a commit has it. */
static GArray *look_up(const Checkout *checkout, const GPtrArray *files, AjSide side,
                       const GPtrArray *tips, guint ancestors)
{
    GArray *versions = g_array_new(FALSE, TRUE, sizeof(AjGitVersion));

    g_array_set_clear_func(versions, version_clear);
    g_array_set_size(versions, files->len);
    if (tips->len == 0)
        return versions;

    g_autoptr(AjDiffer) differ = aj_differ_new(NULL, checkout->common_directory);
    gsize hash_length = strlen(tips->pdata[0]) / 2;
    g_autoptr(GPtrArray) staged = read_staged(checkout, files, side, hash_length);

    for (guint i = 0; i < files->len; i++) {
        const AjChange *change = files->pdata[i];
        const AjIndexEntry *entry = staged->pdata[i];
        mode_t mode = side == NOW ? change->before.mode : change->after.mode;
        g_autoptr(GString) content =
            entry == NULL && S_ISREG(mode) ? aj_change_read(change, side, LARGEST_READ) : NULL;
        AjGitVersion *version = &g_array_index(versions, AjGitVersion, i);

        version->path = aj_path_beneath(change->path, checkout->path);
        version->mode = entry != NULL ? entry->mode : mode & S_IXUSR ? 0100755 : 0100644;
        version->id = content != NULL ? aj_git_blob_id(content->str, content->len, hash_length)
                                      : g_strdup(entry != NULL ? entry->id : "");
    }
    /* After a failure nothing counts as found, so more is reported and not less. */
    aj_differ_find_versions(differ, tips, NULL, ancestors, versions, NULL);
    return versions;
}

/* Keeps those of one checkout's `files` whose old content is gone. */
static void keep_destroyed(const AjChanges *changes, const char *directory, GPtrArray *files)
{
    g_autofree char *path =
        aj_tree_has(directory, ".git")
            ? g_strdup(directory)
            : aj_repository_find_checkout(directory, changes->project.git_directory);
    g_autofree char *own = aj_repository_follow(path);
    g_autofree char *common = own == NULL ? NULL : aj_repository_common_directory(own);
    g_autoptr(GPtrArray) tips = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(AjRefs) then = own == NULL ? NULL : aj_refs_new(own, common, read_then, changes);
    g_autoptr(AjRefs) now = own == NULL ? NULL : aj_refs_new(own, common, NULL, NULL);
    Checkout checkout = { changes, path, own, common };

    if (own != NULL)
        add_tip(then, "HEAD", tips);
    g_autoptr(GArray) reverted = look_up(&checkout, files, NOW, tips, 0);
    if (own != NULL) {
        add_tip(now, "HEAD", tips);
        add_tip(now, "refs/stash", tips);
    }
    g_autoptr(GArray) saved = look_up(&checkout, files, THEN, tips, ANCESTORS);

    for (guint i = files->len; i > 0; i--)
        if (g_array_index(saved, AjGitVersion, i - 1).is_found ||
            !(g_array_index(reverted, AjGitVersion, i - 1).is_found ||
              is_mostly_gone(files->pdata[i - 1])))
            g_ptr_array_remove_index_fast(files, i - 1);
}

/* Only for ignored files. A build removes these all the time. They are saved all the same. */
static gboolean is_build_output(const AjChange *change)
{
    return aj_text_matches("(.*/)?(_?build|dist|obj|coverage|\\.cache)/.*|.*\\.(o|a|so|class|pyc)",
                           change->label);
}

/* Returns checkout → the files there whose old content is in no other changed file now. */
static GHashTable *group_candidates(const AjChanges *changes)
{
    g_autoptr(GHashTable) moved = g_hash_table_new(hash_id, are_same_ids);
    GHashTable *groups =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_ptr_array_unref);

    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];

        if (S_ISREG(change->before.mode))
            g_hash_table_add(moved, &change->ids[NOW]);
    }
    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];
        const AjChange *checkout = change->parent;

        /* A build rewrites ignored files all the time. */
        if (!change->differs || !S_ISREG(change->after.mode) || change->after.size == 0 ||
            is_in_git(change, changes) || g_hash_table_contains(moved, &change->ids[THEN]) ||
            (change->kind == AJ_CHANGE_IGNORED &&
             (change->before.size > 0 || is_build_output(change))))
            continue;
        while (checkout->parent != NULL && !aj_tree_has(checkout->path, ".git"))
            checkout = checkout->parent;
        if (!g_hash_table_contains(groups, checkout->path))
            g_hash_table_insert(groups, checkout->path, g_ptr_array_new());
        g_ptr_array_add(g_hash_table_lookup(groups, checkout->path), change);
    }
    return groups;
}

/* What git does not ignore matters most, and then what is nearest to the top. */
static int compare_files(gconstpointer a, gconstpointer b)
{
    const AjChange *first = *(const AjChange *const *)a;
    const AjChange *second = *(const AjChange *const *)b;

    if (first->kind != second->kind)
        return (int)first->kind - (int)second->kind;
    return first->depth != second->depth ? (int)first->depth - (int)second->depth
                                         : strcmp(first->path, second->path);
}

static void find_destroyed_files(AjChanges *changes, GPtrArray *names)
{
    g_autoptr(GHashTable) groups = group_candidates(changes);
    g_autoptr(GPtrArray) all = g_ptr_array_new();
    GHashTableIter each;
    gpointer checkout;
    gpointer files;

    g_hash_table_iter_init(&each, groups);
    while (g_hash_table_iter_next(&each, &checkout, &files)) {
        keep_destroyed(changes, checkout, files);
        g_ptr_array_extend(all, files, NULL, NULL);
    }
    g_ptr_array_sort(all, compare_files);
    for (guint i = 0; i < all->len; i++) {
        const AjChange *change = all->pdata[i];

        g_ptr_array_add(names,
                        g_strconcat(change->before.mode == 0 ? "" : "the earlier version of ",
                                    change->label, NULL));
    }
}

/* One that was moved has kept its inode and its time. */
static void find_removed_large_files(const AjChanges *changes, GPtrArray *names)
{
    g_autoptr(GHashTable) by_inode = g_hash_table_new(g_int64_hash, g_int64_equal);

    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];

        g_hash_table_insert(by_inode, &change->before.inode, &change->before);
    }
    for (guint i = 0; i < changes->all->len; i++) {
        const AjChange *change = changes->all->pdata[i];
        const AjFileState *moved = g_hash_table_lookup(by_inode, &change->after.inode);

        if (change->unsaved[THEN] == AJ_UNSAVED_LARGE && !S_ISREG(change->before.mode) &&
            (moved == NULL || moved->modified != change->after.modified) &&
            !is_build_output(change))
            g_ptr_array_add(names, (char *)change->label);
    }
}

static char *join(const GPtrArray *names)
{
    GString *list = g_string_new(NULL);

    for (guint i = 0; i < MIN(names->len, MOST_NAMED); i++) {
        g_autofree char *name = aj_text_escape_short(names->pdata[i], 100);

        g_string_append_printf(list, "%s%s", i == 0 ? "" : ", ", name);
    }
    if (names->len > MOST_NAMED)
        g_string_append_printf(list, " and %u more", names->len - MOST_NAMED);
    return g_string_free(list, names->len == 0);
}

void aj_destroyed_clear(AjDestroyed *destroyed)
{
    g_free(destroyed->saved);
    g_free(destroyed->unsaved);
}

gboolean aj_destroyed_find(AjCheckpointStore *store, const AjCheckpoint *start,
                           const AjCheckpoint *end, AjDestroyed *destroyed, GError **error)
{
    g_autoptr(AjChanges) changes = aj_changes_from_checkpoint(store, start, THEN, end, NULL, error);
    g_autoptr(GPtrArray) saved = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) unsaved = g_ptr_array_new();

    if (changes == NULL)
        return FALSE;
    aj_mark_ignored(changes);
    find_wrecked_repositories(changes, saved);
    if (*changes->project.common_directory != '\0')
        find_lost_refs(changes, saved);
    find_destroyed_files(changes, saved);
    find_removed_large_files(changes, unsaved);
    *destroyed = (AjDestroyed){ join(saved), join(unsaved) };
    return aj_changes_check(changes, error);
}
