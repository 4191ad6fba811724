#include <stdio.h>

#include "cli/commands.h"
#include "cli/past_runs.h"
#include "cli/review_commands.h"
#include "common/error.h"
#include "common/path.h"
#include "common/text.h"
#include "store/held.h"
#include "store/live.h"
#include "store/runs.h"
#include "undo/mounts.h"
#include "undo/undo.h"

enum {
    MOST_NAMED = 50,
    EXIT_LEFT_ALONE = 1,
};

static GPtrArray *find_watched(const char *run, gpointer invocation, GError **error)
{
    return aj_past_run_watched(invocation, run, error);
}

static gboolean is_asked_for(const AjChanges *changes, const GPtrArray *paths, const char *path)
{
    const AjProject *project = &changes->project;
    gboolean is_repository = strcmp(path, project->common_directory) == 0;

    for (guint i = 0; i < paths->len; i++) {
        const char *named = aj_apply_widen(changes, paths->pdata[i]);

        /* What keeps a directory from being restored keeps its files, but not its worktrees. */
        if (aj_path_beneath(path, named) != NULL || strcmp(named, project->path) == 0 ||
            (aj_path_beneath(named, path) != NULL && !is_repository))
            return TRUE;
    }
    return paths->len == 0;
}

/* Returns how many of the failures, or of the other notes, concern these paths. */
static guint print_notes(const AjRollback *rollback, const GPtrArray *paths, gboolean failures)
{
    void (*print)(const char *format, ...) G_GNUC_PRINTF(1, 2) = failures ? aj_say : aj_print;
    guint count = 0;

    for (guint i = 0; i < rollback->notes->len; i++) {
        const AjUndoNote *note = rollback->notes->pdata[i];

        if (note->is_failure == failures && is_asked_for(rollback->changes, paths, note->path) &&
            ++count <= MOST_NAMED)
            print("%s", note->text);
    }
    if (count > MOST_NAMED)
        print("and %u more", count - MOST_NAMED);
    return count;
}

static void print_outcome(const AjUndo *undo)
{
    const AjCheckpoint *target = undo->target;
    g_autofree char *reason = aj_checkpoint_reason(target);
    guint files = 0;

    for (guint i = 0; i < undo->apply.chosen->len; i++) {
        const AjChange *change = undo->apply.chosen->pdata[i];

        files += change->differs && change->kind != AJ_CHANGE_GIT &&
                 !(change->holds_changes && aj_change_is_directory(change));
    }
    if (undo->apply.chosen->len == 0)
        aj_print("Nothing to undo since checkpoint %s (%s).", target->id, reason);
    else
        aj_print("Undid %u change%s%s in %s since checkpoint %s (%s).", files,
                 files == 1 ? "" : "s", undo->apply.has_git ? ", and git's," : "", target->project,
                 target->id, reason);
    if (!target->is_partial || target->roots->len == 0)
        return;

    const char *first = aj_path_beneath(target->roots->pdata[0], target->project);
    g_autofree char *more = g_strdup_printf(" and %u more", target->roots->len - 1);
    aj_print("That checkpoint covers only %s%s.",
             first != NULL ? first : (const char *)target->roots->pdata[0],
             target->roots->len > 1 ? more : "");
}

/* Another project's jail matters only if it shares the repository, so it may stay unknown. */
static gboolean find_mounts(const AjStore *store, const AjUndoRequest *request, GError **error)
{
    g_autofree char *as_logged = g_utf8_make_valid(request->project, -1);

    for (guint i = 0; i < request->live_runs->len; i++) {
        const char *run = request->live_runs->pdata[i];
        g_autoptr(GHashTable) start = aj_run_read_start(store, run);

        if (start == NULL || g_strcmp0(g_hash_table_lookup(start, "project"), as_logged) != 0)
            aj_jail_read_mounts(store, run, request->others_mounts, NULL);
        else if (!aj_jail_read_mounts(store, run, request->mounts, error))
            return FALSE;
    }
    return TRUE;
}

static int run_undo(const AjStore *store, const AjUndoRequest *request, GError **error)
{
    const GPtrArray *paths = request->paths;
    g_autoptr(AjUndo) undo = find_mounts(store, request, error) ? aj_undo(request, error) : NULL;

    if (undo == NULL)
        return AJ_EXIT_FAILED;
    print_outcome(undo);
    print_notes(undo->rollback, paths, FALSE);
    if (undo->way_back != NULL)
        aj_print("To go back: agentjail undo --to %s", undo->way_back->id);
    fflush(stdout);

    guint failures = print_notes(undo->rollback, paths, TRUE);
    if (failures > 0 && undo->rollback->has_users_changes)
        aj_say("%sagentjail undo --force overwrites your later changes too, after saving them",
               undo->rollback->lacks_end
                   ? "a run has no end checkpoint, so what it did last counts as yours; "
                   : "");

    const AjCheckpoint *target = undo->target;
    if (!aj_held_drop_since(store, request->project, target->time,
                            paths->len == 0 && target->is_partial ? target->roots : paths, error))
        return AJ_EXIT_FAILED;
    return failures > 0 ? EXIT_LEFT_ALONE : 0;
}

int aj_cli_undo(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };
    g_autoptr(GPtrArray) paths = aj_past_runs_begin(&invocation, arguments, error);
    g_autoptr(AjCheckpointStore) store =
        paths == NULL ? NULL : aj_past_runs_open(&invocation, arguments, error);
    g_autoptr(GError) busy = NULL;

    if (store == NULL)
        return AJ_EXIT_FAILED;
    if (paths->len == 0 && !aj_invocation_check_idle(&invocation, &busy)) {
        aj_fail(error, "%s, or name the paths to undo", busy->message);
        return AJ_EXIT_FAILED;
    }

    g_autoptr(GPtrArray) live_runs = aj_live_runs(&invocation.store);
    g_autoptr(GHashTable) mounts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) others = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    AjUndoRequest request = { .store = store,
                              .project = invocation.project,
                              .checkpoint = arguments->checkpoint,
                              .paths = paths,
                              .force = arguments->force,
                              .live_runs = live_runs,
                              .mounts = mounts,
                              .others_mounts = others,
                              .find_watched = find_watched,
                              .data = &invocation };

    return aj_review_command_gain_access(error) ? run_undo(&invocation.store, &request, error)
                                                : AJ_EXIT_FAILED;
}
