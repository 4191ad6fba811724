#include "undo/planted.h"

#include "changes/compare.h"
#include "changes/vetting.h"
#include "common/path.h"
#include "git/control_files.h"

static const AjCheckpoint *find_in_run(const AjRollback *rollback, const char *run,
                                       AjCheckpointKind kind)
{
    for (guint i = 0; i < rollback->history->len; i++) {
        const AjCheckpoint *checkpoint = rollback->history->pdata[i];

        if (checkpoint->kind == kind && strcmp(checkpoint->run, run) == 0)
            return checkpoint;
    }
    return NULL;
}

const char *aj_find_run_at_target(const AjRollback *rollback, const GPtrArray *live_runs)
{
    const AjCheckpoint **all = (const AjCheckpoint **)rollback->history->pdata;
    const AjCheckpoint *target = rollback->target;
    guint index = aj_rollback_target_index(rollback);
    guint previous = index;

    while (previous > 0 && all[previous]->kind == AJ_CHECKPOINT_UNDO)
        previous--;
    /* Runs can overlap, so even the start or the end of one can lie within another. */
    for (guint i = 0; i < index; i++) {
        if (all[i]->kind != AJ_CHECKPOINT_START)
            continue;

        const AjCheckpoint *end = find_in_run(rollback, all[i]->run, AJ_CHECKPOINT_END);
        if (end != NULL ? end->time > target->time
                        : strcmp(all[i]->run, all[previous]->run) == 0 ||
                              g_ptr_array_find_with_equal_func((GPtrArray *)live_runs, all[i]->run,
                                                               g_str_equal, NULL))
            return all[i]->run;
    }
    return target->kind == AJ_CHECKPOINT_COMMAND || target->kind == AJ_CHECKPOINT_TIMER
               ? target->run
               : NULL;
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

gboolean aj_leave_out_planted(AjRollback *rollback, const char *run, const GPtrArray *watched,
                              const GPtrArray *allowed, GError **error)
{
    const AjCheckpoint *start = find_in_run(rollback, run, AJ_CHECKPOINT_START);
    const AjCheckpoint *end = find_in_run(rollback, run, AJ_CHECKPOINT_END);
    g_autoptr(AjChanges) vetted = aj_changes_from_checkpoint(
        rollback->store, rollback->target, AJ_AFTER, aj_rollback_now(rollback), watched, error);

    if (vetted == NULL)
        return FALSE;
    aj_vet(vetted);
    for (guint i = 0; i < vetted->all->len; i++) {
        AjChange *suspect = vetted->all->pdata[i];
        AjChange *change = aj_changes_find(rollback->changes, suspect->path, NULL);
        const char *reason = aj_change_is_applicable(change) ? find_reason(suspect) : NULL;

        if (reason == NULL || aj_path_find_above(allowed, change->path) >= 0 ||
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
