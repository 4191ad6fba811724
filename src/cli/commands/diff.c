#include <stdio.h>

#include "changes/patch.h"
#include "cli/commands.h"
#include "cli/patch_printer.h"
#include "cli/review_commands.h"
#include "cli/table.h"
#include "common/error.h"
#include "common/json.h"
#include "common/text.h"
#include "review/review.h"

typedef struct {
    guint added;
    guint removed;
    gboolean is_binary;
} Count;

static gboolean count_lines(const AjReport *report, const AjChange *change, Count *count,
                            GError **error)
{
    g_autoptr(GPtrArray) patches =
        aj_patches_make(change, report->hash_length, report->differ, error);

    *count = (Count){ 0 };
    for (guint i = 0; patches != NULL && i < patches->len; i++) {
        const AjPatch *patch = patches->pdata[i];

        count->added += patch->added;
        count->removed += patch->removed;
        count->is_binary |= patch->hunks == NULL;
    }
    return patches != NULL;
}

static void add_stat_row(AjTable *table, const AjChange *change, const Count *count)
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
    Count total = { 0 };
    Count count;

    for (guint i = 0;
         i < report->listed->len && count_lines(report, report->listed->pdata[i], &count, error);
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

static void add_mode(GString *json, const char *key, mode_t mode)
{
    g_autofree char *octal = mode == 0 ? NULL : g_strdup_printf("%06o", mode);

    aj_json_string(json, key, octal);
}

static gboolean add_files(GString *json, const AjReport *report, GError **error)
{
    Count count;

    aj_json_open(json, "files", '[');
    for (guint i = 0; i < report->listed->len; i++) {
        const AjChange *change = report->listed->pdata[i];

        if (!count_lines(report, change, &count, error))
            return FALSE;
        aj_json_open(json, NULL, '{');
        aj_json_string(json, "path", change->label);
        aj_json_string(json, "change", aj_report_verb(change));
        add_mode(json, "old_mode", change->before.mode);
        add_mode(json, "new_mode", change->after.mode);
        aj_json_boolean(json, "watched", change->kind == AJ_CHANGE_WATCHED);
        aj_json_boolean(json, "binary", count.is_binary);
        aj_json_number(json, "added", count.added);
        aj_json_number(json, "removed", count.removed);
        aj_json_close(json, '}');
    }
    aj_json_close(json, ']');
    return TRUE;
}

static void add_history(GString *json, const AjHistory *history)
{
    aj_json_open(json, "refs", '[');
    for (guint i = 0; i < history->refs->len; i++) {
        const AjMovedRef *ref = &g_array_index(history->refs, AjMovedRef, i);

        aj_json_open(json, NULL, '{');
        aj_json_string(json, "name", ref->name);
        aj_json_string(json, "old", ref->before);
        aj_json_string(json, "new", ref->after);
        aj_json_close(json, '}');
    }
    aj_json_close(json, ']');

    aj_json_open(json, "commits", '[');
    for (guint i = 0; i < history->commits->len; i++) {
        const AjCommit *commit = &g_array_index(history->commits, AjCommit, i);

        aj_json_open(json, NULL, '{');
        aj_json_string(json, "id", commit->id);
        aj_json_string(json, "author", commit->author);
        aj_json_number(json, "time", commit->time);
        aj_json_string(json, "message", commit->message);
        aj_json_open(json, "files", '[');
        for (char **file = commit->files; *file != NULL; file++)
            aj_json_string(json, NULL, *file);
        aj_json_close(json, ']');
        aj_json_close(json, '}');
    }
    aj_json_close(json, ']');
    aj_json_string(json, "commits_incomplete", history->incomplete);
}

static void add_paths(GString *json, const char *key, const AjReport *report,
                      const GPtrArray *changes)
{
    aj_json_open(json, key, '[');
    for (guint i = 0; i < changes->len; i++) {
        const AjChange *change = changes->pdata[i];

        aj_json_open(json, NULL, '{');
        aj_json_string(json, "path", change->label);
        aj_json_string(json, "change", aj_report_verb(change));
        if (changes != report->git_files)
            aj_json_string(json, "reason",
                           changes == report->conflicts ? change->conflict : change->reason);
        aj_json_close(json, '}');
    }
    aj_json_close(json, ']');
}

static void add_losses(GString *json, const GArray *losses)
{
    aj_json_open(json, "ignored_losses", '[');
    for (guint i = 0; i < losses->len; i++) {
        const AjLoss *loss = &g_array_index(losses, AjLoss, i);

        aj_json_open(json, NULL, '{');
        aj_json_string(json, "path", loss->name);
        aj_json_string(json, "change", loss->is_deleted ? "deleted" : "modified");
        aj_json_number(json, "files", loss->count);
        aj_json_close(json, '}');
    }
    aj_json_close(json, ']');
}

static void add_staged(GString *json, const GArray *all)
{
    aj_json_open(json, "staged", '[');
    for (guint i = 0; i < all->len; i++) {
        const AjStaged *staged = &g_array_index(all, AjStaged, i);

        aj_json_open(json, NULL, '{');
        aj_json_string(json, "path", staged->name);
        aj_json_string(json, "change", staged->is_removed ? "deleted" : "modified");
        aj_json_close(json, '}');
    }
    aj_json_close(json, ']');
}

static gboolean print_json(const AjReview *review, const AjReport *report, GError **error)
{
    g_autoptr(GString) json = g_string_new(NULL);

    aj_json_open(json, NULL, '{');
    aj_json_string(json, "run", aj_review_id(review));
    aj_json_string(json, "project", review->project);
    if (!add_files(json, report, error))
        return FALSE;
    aj_json_number(json, "ignored", report->ignored->len);
    add_losses(json, report->losses);
    add_staged(json, report->staged);
    add_history(json, &report->history);
    add_paths(json, "git_files", report, report->git_files);
    add_paths(json, "left_out", report, report->left_out);
    add_paths(json, "conflicts", report, report->conflicts);
    aj_json_close(json, '}');
    puts(json->str);
    return TRUE;
}

int aj_cli_diff(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(AjReview) review = aj_review_command_find(&invocation, arguments, paths, error);
    g_autoptr(AjChanges) changes = review != NULL && aj_review_command_gain_access(error)
                                       ? aj_review_examine(review, error)
                                       : NULL;
    g_autoptr(AjReport) report = changes == NULL ? NULL : aj_report_new(changes, paths, error);

    if (report == NULL)
        return AJ_EXIT_FAILED;
    gboolean printed = arguments->json   ? print_json(review, report, error)
                       : arguments->stat ? print_stat(report, error)
                                         : aj_print_patch(report, error);
    return printed ? 0 : AJ_EXIT_FAILED;
}
