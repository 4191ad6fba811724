#include "undo/later.h"

#include <sys/mman.h>
#include <unistd.h>

#include "changes/compare.h"
#include "common/fd.h"
#include "common/path.h"
#include "git/index.h"

#define UNDO_PREFIX "undo --to "
#define RESUMED_SUFFIX ", resumed"

typedef struct {
    const AjCheckpoint *from;
    const AjCheckpoint *to;
    AjChanges *changes;
    GHashTable *unsaved; /* the paths that `from` left out */
    /* These are set if the gap begins with an `undo`. */
    const AjCheckpoint *undone_to;
    AjChanges *not_undone; /* from `undone_to` to `to` */
    gboolean was_cut_short;
} Gap;

static void gap_free(gpointer data)
{
    Gap *gap = data;

    g_clear_pointer(&gap->changes, aj_changes_free);
    g_clear_pointer(&gap->not_undone, aj_changes_free);
    g_hash_table_unref(gap->unsaved);
    g_free(gap);
}

char *aj_later_describe_undo(const AjCheckpoint *target, gboolean is_resumed)
{
    return g_strconcat(UNDO_PREFIX, target->id, is_resumed ? RESUMED_SUFFIX : "", NULL);
}

gboolean aj_later_is_resumed(const AjCheckpoint *checkpoint)
{
    return checkpoint->kind == AJ_CHECKPOINT_UNDO &&
           g_str_has_suffix(checkpoint->detail, RESUMED_SUFFIX);
}

static const AjCheckpoint *find_undo_target(const GPtrArray *history, const AjCheckpoint *undo)
{
    for (guint i = 0; undo->kind == AJ_CHECKPOINT_UNDO && history->pdata[i] != undo; i++) {
        g_autofree char *detail =
            aj_later_describe_undo(history->pdata[i], aj_later_is_resumed(undo));

        if (strcmp(detail, undo->detail) == 0)
            return history->pdata[i];
    }
    return NULL;
}

const char *aj_later_find_run(const GPtrArray *history, guint count, guint index,
                              const GPtrArray *live_runs)
{
    const AjCheckpoint **all = (const AjCheckpoint **)history->pdata;

    for (guint i = count; i-- > 0;) {
        if (all[i]->kind == AJ_CHECKPOINT_UNDO || all[i]->kind == AJ_CHECKPOINT_END ||
            all[i]->is_partial || *all[i]->run == '\0')
            continue;
        if (g_ptr_array_find_with_equal_func((GPtrArray *)live_runs, all[i]->run, g_str_equal,
                                             NULL))
            return all[i]->run;
        /* Each `apply` of one review has the same id, so only the next one with it counts. */
        for (guint j = i + 1; j < history->len; j++) {
            if (all[j]->kind == AJ_CHECKPOINT_UNDO || all[j]->is_partial ||
                strcmp(all[j]->run, all[i]->run) != 0)
                continue;
            if (j > index && all[j]->kind != AJ_CHECKPOINT_APPLY)
                return all[i]->run;
            break;
        }
    }
    return NULL;
}

static void add_unsaved(const char *path, AjUnsaved why, gpointer paths)
{
    (void)why;
    g_hash_table_add(paths, g_strdup(path));
}

static gboolean add_gap(AjRollback *rollback, const AjCheckpoint *from, const AjCheckpoint *to,
                        GError **error)
{
    AjCheckpointStore *store = rollback->store;
    Gap *gap = g_new(Gap, 1);

    *gap = (Gap){ .from = from,
                  .to = to,
                  .unsaved = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                  .undone_to = find_undo_target(rollback->history, from),
                  .was_cut_short = from->kind == AJ_CHECKPOINT_UNDO && aj_later_is_resumed(to) };
    g_ptr_array_add(rollback->gaps, gap);
    rollback->lacks_end |= aj_is_taken_in_run(from);
    gap->changes = aj_changes_from_checkpoint(store, from, AJ_BEFORE, to, NULL, error);
    if (gap->changes == NULL ||
        !aj_checkpoint_find_unsaved(store, from, add_unsaved, gap->unsaved, error))
        return FALSE;
    if (gap->undone_to == NULL)
        return TRUE;
    gap->not_undone = aj_changes_from_checkpoint(store, gap->undone_to, AJ_BEFORE, to, NULL, error);
    return gap->not_undone != NULL;
}

gboolean aj_later_find_gaps(AjRollback *rollback, const GPtrArray *live_runs, GError **error)
{
    const AjCheckpoint **all = (const AjCheckpoint **)rollback->history->pdata;
    guint from = aj_rollback_target_index(rollback);

    g_ptr_array_set_free_func(rollback->gaps, gap_free);
    while (from > 0 && all[from]->is_partial)
        from--;
    for (guint to = from + 1; to < rollback->history->len; to++) {
        if (all[to]->is_partial)
            continue;
        if (aj_later_find_run(rollback->history, from + 1, from, live_runs) == NULL &&
            !add_gap(rollback, all[from], all[to], error))
            return FALSE;
        from = to;
    }
    return TRUE;
}

static gboolean is_undos_own(const Gap *gap, const AjChange *change)
{
    /* An `undo` that was cut short leaves files missing, and directories with wider modes. */
    if (gap->was_cut_short && (change->after.mode == 0 || S_ISDIR(change->after.mode)))
        return TRUE;
    if (gap->undone_to == NULL || (gap->undone_to->is_partial && !S_ISDIR(change->after.mode) &&
                                   aj_path_find_above(gap->undone_to->roots, change->path) < 0))
        return FALSE;

    const AjChange *rest = aj_changes_find(gap->not_undone, change->path, NULL);
    return rest == NULL || !rest->differs;
}

/* Returns the user's change to the path in this gap, or NULL. */
static const AjChange *find_users(const Gap *gap, const char *path)
{
    const AjChange *change = aj_changes_find(gap->changes, path, NULL);

    return change != NULL && change->differs && !is_undos_own(gap, change) ? change : NULL;
}

gboolean aj_later_has_changed(const AjRollback *rollback, const char *path)
{
    for (guint i = 0; i < rollback->gaps->len; i++) {
        const Gap *gap = rollback->gaps->pdata[i];

        if (find_users(gap, path) != NULL)
            return TRUE;
        /* With no content to compare, the time has to tell. */
        if (aj_path_lookup_deepest(gap->unsaved, path) != NULL &&
            gap->from->kind != AJ_CHECKPOINT_UNDO &&
            aj_rollback_find(rollback, gap->to, path).changed > gap->from->time)
            return TRUE;
    }
    return FALSE;
}

gboolean aj_later_has_grown(const AjRollback *rollback, const char *path)
{
    for (guint i = 0; i < rollback->gaps->len; i++) {
        const Gap *gap = rollback->gaps->pdata[i];
        const AjChange *change = find_users(gap, path);

        if (change != NULL && change->after.size > change->before.size)
            return TRUE;
    }
    return FALSE;
}

typedef char *(*ReadValue)(const AjRollback *rollback, const AjCheckpoint *checkpoint,
                           const char *directory, const char *name);

static gboolean has_new_value(const AjRollback *rollback, const Gap *gap, ReadValue read,
                              const char *directory, const char *name)
{
    g_autofree char *from = read(rollback, gap->from, directory, name);
    g_autofree char *to = read(rollback, gap->to, directory, name);

    if (g_strcmp0(from, to) == 0 || (gap->was_cut_short && to == NULL))
        return FALSE;
    if (gap->undone_to == NULL)
        return TRUE;

    g_autofree char *undone = read(rollback, gap->undone_to, directory, name);
    return g_strcmp0(to, undone) != 0;
}

static char *read_digest(const AjRollback *rollback, const AjCheckpoint *checkpoint,
                         const char *directory, const char *name)
{
    g_autoptr(GString) index = aj_rollback_read(rollback, checkpoint, directory, name);
    aj_autofd int fd = index == NULL ? -1 : memfd_create("index", MFD_CLOEXEC);

    if (fd < 0 || !aj_fd_write_all(fd, index->str, index->len) || lseek(fd, 0, SEEK_SET) < 0)
        return NULL;
    return aj_index_read_digest(aj_fd_steal(&fd), aj_repository_hash_length(directory));
}

gboolean aj_later_has_staged(const AjRollback *rollback, const char *git_directory)
{
    g_autofree char *path = g_build_filename(git_directory, "index", NULL);

    for (guint i = 0; i < rollback->gaps->len; i++)
        if (find_users(rollback->gaps->pdata[i], path) != NULL &&
            has_new_value(rollback, rollback->gaps->pdata[i], read_digest, git_directory, "index"))
            return TRUE;
    return FALSE;
}

gboolean aj_later_stages_the_same(const AjRollback *rollback, const char *git_directory)
{
    g_autofree char *then = read_digest(rollback, rollback->target, git_directory, "index");
    g_autofree char *now = read_digest(rollback, aj_rollback_now(rollback), git_directory, "index");

    return now != NULL && g_strcmp0(then, now) == 0;
}

static char *read_ref(const AjRollback *rollback, const AjCheckpoint *checkpoint,
                      const char *directory, const char *name)
{
    return aj_refs_read(aj_rollback_refs(rollback, checkpoint, directory), name);
}

/* An `undo` keeps the stashes of other checkouts, so it can leave one of those on top. */
static gboolean is_restacked(const AjRollback *rollback, const Gap *gap, const char *directory)
{
    g_autoptr(GString) log = aj_rollback_read(rollback, gap->from, directory, "logs/refs/stash");
    g_autofree char *top = read_ref(rollback, gap->to, directory, "refs/stash");

    return gap->undone_to != NULL && log != NULL && aj_git_is_object_id(top) &&
           strstr(log->str, top) != NULL;
}

gboolean aj_later_has_moved(const AjRollback *rollback, const char *git_directory, const char *ref)
{
    for (guint i = 0; i < rollback->gaps->len; i++) {
        const Gap *gap = rollback->gaps->pdata[i];

        if (has_new_value(rollback, gap, read_ref, git_directory, ref) &&
            !(strcmp(ref, "refs/stash") == 0 && is_restacked(rollback, gap, git_directory)))
            return TRUE;
    }
    return FALSE;
}
