#include <unistd.h>

#include "changes/compare.h"
#include "changes/vetting.h"
#include "checkpoint/take.h"
#include "cli/commands.h"
#include "cli/diff_json.h"
#include "cli/patch_printer.h"
#include "cli/review_commands.h"
#include "cli/table.h"
#include "common/error.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "review/review.h"
#include "store/run_lookup.h"
#include "store/runs.h"

static void add_stat_row(AjTable *table, const AjChange *change, const AjLineCount *count)
{
    g_autofree char *name = aj_report_name(change);
    g_autofree char *added =
        count->is_binary ? g_strdup("binary") : g_strdup_printf("+%u", count->added);
    g_autofree char *removed = count->is_binary ? NULL : g_strdup_printf("-%u", count->removed);

    aj_table_add(table, AJ_PLAIN(aj_report_verb(change)), { name, AJ_STYLE_STRONG },
                 { added, AJ_STYLE_GOOD }, { removed, AJ_STYLE_BAD },
                 { change->kind == AJ_CHANGE_WATCHED ? "watched" : NULL, AJ_STYLE_UNSURE });
}

static gboolean print_stat(const AjReport *report, GError **error)
{
    g_autoptr(GPtrArray) remarks = aj_report_remarks(report, G_MAXUINT);
    AjTable *table = aj_table_new();
    AjLineCount total = { 0 };
    AjLineCount count;

    for (guint i = 0; i < report->listed->len &&
                      aj_report_count_lines(report, report->listed->pdata[i], &count, error);
         i++) {
        add_stat_row(table, report->listed->pdata[i], &count);
        total.added += count.added;
        total.removed += count.removed;
    }
    aj_table_finish(table);
    if (*error != NULL)
        return FALSE;

    aj_print("%u file%s changed, +%u -%u", report->listed->len, report->listed->len == 1 ? "" : "s",
             total.added, total.removed);
    for (guint i = 0; i < report->history.commits->len; i++) {
        const AjCommit *commit = &g_array_index(report->history.commits, AjCommit, i);

        aj_print("commit %.12s %.*s", commit->id, (int)strcspn(commit->message, "\n"),
                 commit->message);
    }
    for (guint i = 0; i < remarks->len; i++)
        aj_print_row({ remarks->pdata[i], AJ_STYLE_UNSURE });
    return TRUE;
}

static gboolean show(const AjArguments *arguments, AjChanges *changes, const GPtrArray *paths,
                     const char *run, const char *checkpoint, GError **error)
{
    g_autoptr(AjReport) report = changes == NULL ? NULL : aj_report_new(changes, paths, error);

    return report != NULL && (arguments->json ? aj_print_report_json(run, checkpoint, report, error)
                              : arguments->stat ? print_stat(report, error)
                                                : aj_print_patch(report, error));
}

/* With --run, finds that run's project and returns its whole id. Otherwise returns "". */
static char *find_run(AjInvocation *invocation, const AjArguments *arguments, GError **error)
{
    if (arguments->run == NULL)
        return g_strdup("");

    char *run = aj_run_find(&invocation->store, arguments->run, invocation->project, error);
    g_autoptr(GHashTable) start = run == NULL ? NULL : aj_run_read_start(&invocation->store, run);
    const char *project = start == NULL ? NULL : g_hash_table_lookup(start, "project");

    /* The log cannot hold a path that is not UTF-8. */
    if (project != NULL && aj_tree_has(project, "."))
        aj_past_runs_set_project(invocation, project);
    return run;
}

static const AjCheckpoint *choose(const GPtrArray *all, const char *prefix, const char *run,
                                  GError **error)
{
    if (prefix != NULL || *run == '\0')
        return aj_checkpoint_choose(all, prefix, error);
    for (guint i = all->len; i > 0; i--) {
        const AjCheckpoint *each = all->pdata[i - 1];

        if (strcmp(each->run, run) == 0 &&
            (each->kind == AJ_CHECKPOINT_START || each->kind == AJ_CHECKPOINT_APPLY))
            return each;
    }
    aj_fail(error, "run %s has no checkpoint of its start; see agentjail checkpoints", run);
    return NULL;
}

static gboolean check_paths(AjCheckpointStore *store, const AjCheckpoint *since,
                            const GPtrArray *paths, GError **error)
{
    for (guint i = 0; i < paths->len; i++) {
        const char *path = paths->pdata[i];
        AjEntry entry;

        if (aj_path_beneath(path, since->project) == NULL &&
            aj_path_find_above(since->roots, path) < 0)
            return aj_fail(error, "%s is outside the project, %s; name a path in it, or use -C",
                           path, since->project);
        if (!aj_checkpoint_find_entry(store, since, path, &entry, error))
            return FALSE;
        if (entry.unsaved != AJ_SAVED ||
            (entry.mode == 0 && aj_path_find_above(since->roots, path) < 0))
            return aj_fail(
                error,
                "checkpoint %s leaves %s out, so it cannot be compared; see agentjail checkpoints",
                since->id, path);
    }
    return TRUE;
}

static gboolean show_since_checkpoint(AjInvocation *invocation, const AjArguments *arguments,
                                      const GPtrArray *paths, GError **error)
{
    g_autofree char *run = find_run(invocation, arguments, error);
    g_autoptr(AjCheckpointStore) store =
        run == NULL ? NULL : aj_past_runs_open(invocation, arguments, error);
    g_autoptr(GPtrArray) all =
        store == NULL ? NULL : aj_checkpoint_list(store, invocation->project, error);
    const AjCheckpoint *since = all == NULL ? NULL : choose(all, arguments->checkpoint, run, error);

    if (since == NULL) {
        if (arguments->checkpoint == NULL)
            g_prefix_error(
                error, "there is no review (see agentjail ps, or start one with --review), and ");
        return FALSE;
    }
    g_autoptr(GPtrArray) watched = aj_past_run_watched(invocation, since->run, error);
    if (watched == NULL || !check_paths(store, since, paths, error) ||
        !aj_review_command_gain_access(error))
        return FALSE;

    g_autoptr(AjCheckpoint) now =
        aj_checkpoint_take_like(store, since, AJ_CHECKPOINT_TIMER, TRUE, error);
    g_autoptr(AjChanges) changes =
        now == NULL ? NULL
                    : aj_changes_from_checkpoint(store, since, AJ_BEFORE, now, watched, error);
    g_autofree char *reason = aj_checkpoint_reason(since);

    if (changes == NULL)
        return FALSE;
    aj_classify(changes);
    if (isatty(STDERR_FILENO))
        aj_say("changes since checkpoint %s (%s)%s", since->id, reason,
               since->is_partial ? ", which covers only some paths" : "");
    return show(arguments, changes, paths, since->run, since->id, error);
}

int aj_cli_diff(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };
    g_autoptr(GPtrArray) paths = aj_past_runs_begin(&invocation, arguments, error);
    g_autoptr(GError) failure = NULL;

    if (paths == NULL)
        return AJ_EXIT_FAILED;

    g_autoptr(AjReview) review =
        arguments->checkpoint != NULL
            ? NULL
            : aj_review_find(&invocation.store, invocation.project, arguments->run, &failure);
    /* A review that cannot be read must not pass for none. */
    if (failure != NULL &&
        (failure->code != ENOENT ||
         (arguments->run == NULL && aj_review_exists(&invocation.store, invocation.project)))) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return AJ_EXIT_FAILED;
    }
    if (review == NULL)
        return show_since_checkpoint(&invocation, arguments, paths, error) ? 0 : AJ_EXIT_FAILED;

    g_autoptr(AjChanges) changes =
        aj_review_command_gain_access(error) ? aj_review_examine(review, error) : NULL;
    return show(arguments, changes, paths, aj_review_id(review), NULL, error) ? 0 : AJ_EXIT_FAILED;
}
