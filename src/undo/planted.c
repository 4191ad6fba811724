#include "undo/planted.h"

#include "changes/compare.h"
#include "changes/vetting.h"
#include "common/path.h"
#include "git/control_files.h"
#include "undo/later.h"

/* Returns a run whose jail could have changed the project before that checkpoint, or NULL. */
static const char *find_run(const GPtrArray *history, guint index, const GPtrArray *live_runs)
{
    const AjCheckpoint **all = (const AjCheckpoint **)history->pdata;
    guint last = index;

    /* A run that was killed has no end, and the guard checks its changes at the next start. */
    while (last > 0 && all[last]->kind == AJ_CHECKPOINT_UNDO)
        last--;
    if (aj_is_taken_in_run(all[last]) && (last < index || all[last]->kind != AJ_CHECKPOINT_START))
        return all[last]->run;
    return aj_later_find_run(history, index, index, live_runs);
}

/* Runs can overlap, so even the start or the end of one can hold what another has planted. */
static const AjCheckpoint *find_clean(const AjRollback *rollback, int step,
                                      const GPtrArray *live_runs)
{
    const GPtrArray *history = rollback->history;

    for (guint i = aj_rollback_target_index(rollback); i < history->len; i += step)
        if (!((const AjCheckpoint *)history->pdata[i])->is_partial &&
            find_run(history, i, live_runs) == NULL)
            return history->pdata[i];
    return NULL;
}

static gboolean was_the_same(const AjRollback *rollback, const AjCheckpoint *checkpoint,
                             const AjChange *change)
{
    if (checkpoint == NULL)
        return FALSE;

    AjEntry entry = aj_rollback_find(rollback, checkpoint, change->path);
    if (entry.unsaved != AJ_SAVED || (entry.mode & S_IFMT) != (change->after.mode & S_IFMT))
        return FALSE;
    return entry.mode == 0 || S_ISDIR(entry.mode) ||
           (entry.mode == change->after.mode &&
            memcmp(&entry.content, &change->ids[AJ_AFTER], sizeof entry.content) == 0);
}

/* `vetted` is the same change, as `apply` would treat it. Returns why it is suspect, or NULL. */
static const char *find_reason(const AjChange *vetted)
{
    const AjControlFile *file =
        vetted->git_path == NULL ? NULL : aj_control_file_match(vetted->git_path);

    if (vetted->reason != NULL)
        return vetted->reason;
    if (vetted->kind == AJ_CHANGE_WATCHED && !S_ISDIR(vetted->after.mode))
        return "is a watched file, which programs outside the jail obey";
    /* `apply` drops changes to other checkouts without looking at them. */
    if (vetted->is_left_out || (!vetted->differs && vetted->content == NULL && file != NULL &&
                                file->direct != AJ_CONTROL_IGNORE))
        return "could make git run a command";
    return NULL;
}

/* "." is no yes to all that the jail has planted. */
static gboolean is_allowed(const AjUndoRequest *request, const char *path)
{
    for (guint i = 0; request->force && i < request->paths->len; i++)
        if (aj_path_beneath(path, request->paths->pdata[i]) != NULL &&
            aj_path_beneath(request->project, request->paths->pdata[i]) == NULL)
            return TRUE;
    return FALSE;
}

gboolean aj_leave_out_planted(AjRollback *rollback, const AjUndoRequest *request, GError **error)
{
    const char *run =
        find_run(rollback->history, aj_rollback_target_index(rollback), request->live_runs);

    if (run == NULL)
        return TRUE;

    const AjCheckpoint *start = find_clean(rollback, -1, request->live_runs);
    const AjCheckpoint *end = find_clean(rollback, 1, request->live_runs);
    g_autoptr(GPtrArray) watched = request->find_watched(run, request->data, error);
    g_autoptr(AjChanges) vetted =
        watched == NULL ? NULL
                        : aj_changes_from_checkpoint(rollback->store, rollback->target, AJ_AFTER,
                                                     aj_rollback_now(rollback), watched, error);

    if (vetted == NULL)
        return FALSE;
    aj_vet(vetted);
    for (guint i = 0; i < vetted->all->len; i++) {
        AjChange *suspect = vetted->all->pdata[i];
        AjChange *change = aj_changes_find(rollback->changes, suspect->path, NULL);
        const char *reason = aj_change_is_applicable(change) ? find_reason(suspect) : NULL;

        if (reason == NULL || is_allowed(request, change->path) ||
            was_the_same(rollback, start, change) || was_the_same(rollback, end, change))
            continue;
        if (change->parent == NULL || change->parent->reason == NULL)
            aj_rollback_note(rollback, change->path, FALSE,
                             "Left out: %s %s. If you want it, name it with --force.",
                             change->label, reason);
        if (!aj_change_is_applicable(suspect) || suspect->reason == NULL) {
            aj_change_leave_out(change, reason);
            continue;
        }
        /* The harmless part is restored. */
        change->content = g_steal_pointer(&suspect->content);
        change->after.mode = suspect->after.mode;
    }
    return aj_changes_check(vetted, error);
}
