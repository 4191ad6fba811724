#include "undo/objects.h"

#include <fcntl.h>

#include "changes/compare.h"
#include "changes/differ.h"
#include "common/path.h"
#include "common/text.h"
#include "git/repository.h"

gboolean aj_is_object_path(const char *git_path)
{
    return aj_text_matches(
        "objects/([0-9a-f]{2}/[0-9a-f]{38,62}|pack/(?!tmp|multi-)[-\\w]+\\.\\w+)|"
        "lfs/objects/.+",
        git_path);
}

/* The file by which agentjail-diff checks this one, relative to objects/. NULL if it cannot. */
static char *checked_as(const AjChange *change)
{
    const char *file = change->git_path + strlen("objects/");

    if (aj_text_matches("objects/[0-9a-f]{2}/[0-9a-f]+", change->git_path))
        return g_strdup(file);
    if (!g_str_has_prefix(change->git_path, "objects/pack/"))
        return NULL;
    return g_strdup_printf("%.*s.idx", (int)strcspn(file, "."), file);
}

/* The helper names only the first flaw, so a batch that has one is halved. */
static void find_damaged(AjRollback *rollback, AjDiffer *differ, gsize hash_length, char **files,
                         guint count, GHashTable *damaged)
{
    g_autoptr(GPtrArray) batch = g_ptr_array_new();
    g_autoptr(GPtrArray) no_tips = g_ptr_array_new();

    for (guint i = 0; i < count; i++)
        g_ptr_array_add(batch, files[i]);

    g_autofree char *flaw = count == 0 ? NULL
                                       : aj_differ_find_flaw(differ, hash_length, batch, no_tips,
                                                             aj_rollback_error(rollback));
    if (flaw == NULL || *flaw == '\0')
        return;
    if (count == 1) {
        g_hash_table_add(damaged, *files);
        return;
    }
    find_damaged(rollback, differ, hash_length, files, count / 2, damaged);
    find_damaged(rollback, differ, hash_length, files + count / 2, count - count / 2, damaged);
}

/* The helper checks the objects of the "after" side, so the project's own are given as that. */
static void check_on_disk(AjRollback *rollback, const AjChange *top, GHashTable *files,
                          GHashTable *damaged)
{
    g_autoptr(AjChanges) view = aj_changes_new(&rollback->changes->project);
    g_autofree char **names = (char **)g_hash_table_get_keys_as_array(files, NULL);
    AjChange *root =
        aj_changes_add_root(view, top->path, -1, aj_change_open_directory(top, AJ_BEFORE, O_PATH));

    aj_changes_add(view, root, "objects");

    g_autoptr(AjDiffer) differ = aj_differ_new(view, top->path);
    find_damaged(rollback, differ, aj_repository_hash_length(top->path), names,
                 g_hash_table_size(files), damaged);
}

/* The target's own copy may be the damaged one, unless no jail was at work when it was taken. */
static gboolean must_be_judged(const AjRollback *rollback, const AjChange *change)
{
    AjCheckpointKind kind = rollback->target->kind;

    return change->differs && S_ISREG(change->before.mode) &&
           (change->after.mode == 0 ||
            (kind != AJ_CHECKPOINT_START && kind != AJ_CHECKPOINT_APPLY));
}

/* A FIFO among a pack's files would block the helper. */
static gboolean is_whole_pack(const AjChanges *changes, const AjChange *change, const char *file)
{
    g_autofree char *stem = g_strndup(change->name, strcspn(change->name, "."));
    g_autofree char *index = g_strconcat(stem, ".idx", NULL);
    g_autofree char *pack = g_strconcat(stem, ".pack", NULL);

    return !g_str_has_prefix(file, "pack/") ||
           (S_ISREG(aj_changes_stat(changes, AJ_BEFORE, change->parent->path, index).mode) &&
            S_ISREG(aj_changes_stat(changes, AJ_BEFORE, change->parent->path, pack).mode));
}

void aj_objects_keep_sound(AjRollback *rollback, const AjChange *top, const GPtrArray *objects)
{
    g_autoptr(GHashTable) files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) damaged = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = 0; i < objects->len; i++) {
        const AjChange *change = objects->pdata[i];
        g_autofree char *file = must_be_judged(rollback, change) ? checked_as(change) : NULL;

        if (file != NULL && is_whole_pack(rollback->changes, change, file))
            g_hash_table_add(files, g_steal_pointer(&file));
    }
    if (g_hash_table_size(files) > 0)
        check_on_disk(rollback, top, files, damaged);

    for (guint i = 0; i < objects->len; i++) {
        AjChange *change = objects->pdata[i];
        g_autofree char *file = checked_as(change);
        gboolean is_emptied = change->before.size == 0 &&
                              !aj_text_matches("lfs/.+|.+\\.(keep|promisor)", change->git_path);

        if (must_be_judged(rollback, change) && !is_emptied &&
            (file == NULL || !g_hash_table_contains(damaged, file)))
            aj_rollback_keep(change);
    }
}

/* Takes the "after" side of an entry, and of the directories that it needs, from `source`. */
static void graft(AjRollback *rollback, const AjChange *source)
{
    AjChange *change = aj_rollback_include(rollback, source->path);

    if (change->after.mode != 0 || (change->before.mode != 0 && !change->differs))
        return;
    change->after = source->after;
    change->ids[AJ_AFTER] = source->ids[AJ_AFTER];
    change->is_synthetic = FALSE;
    change->differs = !S_ISDIR(change->after.mode) || !S_ISDIR(change->before.mode);
    if (source->parent != NULL)
        graft(rollback, source->parent);
}

void aj_objects_recover_later(AjRollback *rollback, const AjChange *top)
{
    /* The oldest copy is the least likely to be damaged. */
    for (guint i = aj_rollback_target_index(rollback) + 1; i + 1 < rollback->history->len; i++) {
        g_autoptr(AjChanges) lost = aj_changes_from_checkpoint(
            rollback->store, rollback->history->pdata[i], AJ_AFTER, aj_rollback_now(rollback), NULL,
            aj_rollback_error(rollback));

        for (guint j = 0; lost != NULL && j < lost->all->len; j++) {
            const AjChange *change = lost->all->pdata[j];
            const char *git_path = aj_path_beneath(change->path, top->path);

            if (change->differs && S_ISREG(change->after.mode) && change->after.size > 0 &&
                git_path != NULL && aj_is_object_path(git_path))
                graft(rollback, change);
        }
    }
}
