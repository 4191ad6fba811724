#include "undo/undo.h"

#include <fcntl.h>
#include <sys/file.h>

#include "checkpoint/take.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "undo/later.h"
#include "undo/selection.h"

static void forget_selection(AjUndo *undo)
{
    undo->apply.changes = NULL;
    g_clear_pointer(&undo->apply.chosen, g_ptr_array_unref);
    g_clear_pointer(&undo->rollback, aj_rollback_free);
}

void aj_undo_free(AjUndo *undo)
{
    forget_selection(undo);
    g_clear_pointer(&undo->checkpoints, g_ptr_array_unref);
    aj_fd_clear(&undo->lock);
    aj_apply_clear(&undo->apply);
    g_free(undo->directory);
    g_free(undo);
}

/* Worktrees share a store, so each project has a directory there for its journal. */
static gboolean open_journal(AjUndo *undo, const AjUndoRequest *request, GError **error)
{
    g_autofree char *name = aj_store_name_for_path(request->project);

    undo->directory =
        g_build_filename(aj_checkpoint_store_directory(request->store), "undo", name, NULL);
    if (g_mkdir_with_parents(undo->directory, S_IRWXU) == 0)
        undo->lock = open(undo->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (undo->lock < 0) {
        aj_fail_errno(error, "cannot make %s", undo->directory);
        aj_error_add_cure(error, "mend that, and run agentjail undo again");
        return FALSE;
    }
    if (flock(undo->lock, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return aj_fail(error, "another agentjail undo is at work in this project; wait for it");
    undo->apply.journal = aj_journal_open(undo->directory, error);
    return undo->apply.journal != NULL;
}

/* A partial checkpoint is no model: the one taken first must let the next `undo` see all. */
static const AjCheckpoint *find_model(const AjUndo *undo)
{
    const AjCheckpoint *model = undo->target;

    for (guint i = 0; i < undo->checkpoints->len && undo->target->is_partial; i++) {
        const AjCheckpoint *each = undo->checkpoints->pdata[i];

        if (!each->is_partial && each->kind != AJ_CHECKPOINT_WATCHED &&
            (model->is_partial || strcmp(each->run, undo->target->run) == 0))
            model = each;
    }
    return model;
}

/* The result belongs to undo->checkpoints, where it comes first. */
static const AjCheckpoint *take_now(AjUndo *undo, const AjUndoRequest *request,
                                    gboolean is_temporary, GError **error)
{
    const AjCheckpoint *model = find_model(undo);
    g_autofree char *detail = aj_later_describe_undo(undo->target, undo->apply.journal->is_resumed);
    AjTakeRequest take = { .about = *model,
                           .rebuilt_names = (const char *const *)model->rebuilt_names,
                           .also_cover = model,
                           .is_temporary = is_temporary };

    take.about.kind = AJ_CHECKPOINT_UNDO;
    take.about.detail = detail;
    take.about.run = "";

    g_autoptr(GError) failure = NULL;
    AjCheckpoint *now = aj_checkpoint_take(request->store, &take, &failure);

    /* The store's own cure, to keep it elsewhere, would leave the target behind. */
    if (now != NULL)
        g_ptr_array_insert(undo->checkpoints, 0, now);
    else if (failure->code == ENOSPC || failure->code == EDQUOT)
        aj_fail(error,
                "nothing is undone, as the project must be saved first and the disk of %s is full; "
                "make room there, or remove large files that the run has made, and undo again",
                aj_checkpoint_store_directory(request->store));
    else
        aj_fail(error, "nothing is undone, as the project cannot be saved first: %s",
                failure->message);
    return now;
}

static gboolean check_path(const AjRollback *rollback, const char *path, GError **error)
{
    const AjCheckpoint *target = rollback->target;
    const AjChange *change = aj_changes_find(rollback->changes, path, NULL);
    AjEntry saved = aj_rollback_find(rollback, target, path);
    AjEntry now = aj_rollback_find(rollback, aj_rollback_now(rollback), path);

    if (!aj_changes_check(rollback->changes, error))
        return FALSE;
    if (saved.unsaved != AJ_SAVED || (saved.mode == 0 && now.unsaved != AJ_SAVED))
        return aj_fail(error,
                       "checkpoints leave %s out, so it cannot be undone; agentjail checkpoints "
                       "says why",
                       path);
    if (saved.mode == 0 && now.mode == 0)
        return aj_fail(error,
                       "%s is neither in checkpoint %s nor in the project; check the name, or "
                       "choose another checkpoint with --to",
                       path, target->id);
    if (saved.mode == 0 && change == NULL)
        return aj_fail(error,
                       "checkpoint %s covers only some paths, and not %s; choose another from "
                       "agentjail checkpoints",
                       target->id, path);
    return TRUE;
}

/* aj_apply() opens a closed directory only if it is chosen. */
static void choose_closed_directories(AjChanges *changes)
{
    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];

        if (change->is_chosen || !change->holds_changes || !aj_change_is_closed(change))
            continue;
        change->is_chosen = TRUE;
        change->after = change->before;
    }
}

/* `undo->checkpoints` starts with the one of now. */
static gboolean select_changes(AjUndo *undo, const AjUndoRequest *request, GError **error)
{
    GPtrArray *history = g_ptr_array_new();

    for (guint i = undo->checkpoints->len; i-- > 0;)
        if (((const AjCheckpoint *)undo->checkpoints->pdata[i])->kind != AJ_CHECKPOINT_WATCHED)
            g_ptr_array_add(history, undo->checkpoints->pdata[i]);
    undo->rollback = aj_rollback_new(request->store, undo->target, history, error);
    if (undo->rollback == NULL)
        return FALSE;
    for (guint i = 0; i < request->paths->len; i++)
        if (!check_path(undo->rollback, request->paths->pdata[i], error))
            return FALSE;

    undo->apply.changes = undo->rollback->changes;
    if (!aj_undo_select(undo->rollback, request, error) ||
        !aj_apply_choose(&undo->apply, request->paths, error))
        return FALSE;
    if (undo->apply.chosen->len == 0)
        return TRUE;
    choose_closed_directories(undo->apply.changes);
    g_clear_pointer(&undo->apply.chosen, g_ptr_array_unref);
    return aj_apply_choose(&undo->apply, request->paths, error);
}

static gboolean check_locks(const AjUndo *undo, GError **error)
{
    for (guint i = 0; i < undo->apply.chosen->len; i++) {
        const AjChange *change = undo->apply.chosen->pdata[i];
        g_autofree char *path = g_strconcat(change->path, ".lock", NULL);
        const AjChange *lock = aj_changes_find(undo->apply.changes, path, NULL);

        if (change->kind == AJ_CHANGE_GIT && lock != NULL && lock->after.mode == 0 &&
            aj_later_has_changed(undo->rollback, path))
            return aj_fail(error, "%s says that git is at work; wait for it, or remove that file",
                           lock->label);
    }
    return TRUE;
}

/* After an attempt that was cut short, the way back is the checkpoint of the first one. */
static const AjCheckpoint *find_way_back(const GPtrArray *history)
{
    const AjCheckpoint **all = (const AjCheckpoint **)history->pdata;
    guint index = history->len - 1;

    while (aj_later_is_resumed(all[index]) && all[index - 1]->kind == AJ_CHECKPOINT_UNDO)
        index--;
    return all[index];
}

/* The first look is at a temporary checkpoint, so that an `undo` that does nothing lists none. */
static gboolean prepare(AjUndo *undo, const AjUndoRequest *request, GError **error)
{
    const AjCheckpoint *first = take_now(undo, request, TRUE, error);

    if (first == NULL || !select_changes(undo, request, error) || !check_locks(undo, error))
        return FALSE;
    if (undo->apply.chosen->len == 0 && !undo->apply.journal->is_resumed)
        return TRUE;

    const AjCheckpoint *now = take_now(undo, request, FALSE, error);
    if (now == NULL || !aj_checkpoint_store_flush(request->store, error))
        return FALSE;
    if (memcmp(&now->top, &first->top, sizeof now->top) == 0) {
        undo->rollback->history->pdata[undo->rollback->history->len - 1] = (gpointer)now;
    } else {
        forget_selection(undo);
        g_ptr_array_remove_index(undo->checkpoints, 1);
        if (!select_changes(undo, request, error))
            return FALSE;
    }
    undo->way_back = find_way_back(undo->rollback->history);
    return TRUE;
}

AjUndo *aj_undo(const AjUndoRequest *request, GError **error)
{
    g_autoptr(AjUndo) undo = g_new(AjUndo, 1);

    *undo = (AjUndo){ .apply.command = "undo", .lock = -1 };
    if (!open_journal(undo, request, error))
        return NULL;
    undo->checkpoints = aj_checkpoint_list(request->store, request->project, error);
    if (undo->checkpoints != NULL)
        undo->target = aj_checkpoint_choose(undo->checkpoints, request->checkpoint, error);
    if (undo->target == NULL)
        return NULL;

    const AjJournal *journal = undo->apply.journal;
    const GPtrArray *roots = find_model(undo)->roots;

    for (guint i = 0; i < request->paths->len; i++) {
        const char *path = request->paths->pdata[i];

        if (aj_path_beneath(path, request->project) == NULL &&
            aj_path_find_above(roots, path) < 0) {
            aj_fail(error, "%s is outside the project, %s; name a path in it, or use -C", path,
                    request->project);
            return NULL;
        }
    }
    if ((journal->is_resumed && !aj_journal_remove_temp_files(journal, roots, error)) ||
        !prepare(undo, request, error))
        return NULL;
    if (undo->way_back != NULL &&
        (!aj_apply(&undo->apply, error) || !aj_journal_remove(journal, error)))
        return NULL;
    return g_steal_pointer(&undo);
}
