#include "cli/diff_json.h"

#include <stdio.h>

#include "common/json.h"

static void add_mode(GString *json, const char *key, mode_t mode)
{
    g_autofree char *octal = mode == 0 ? NULL : g_strdup_printf("%06o", mode);

    aj_json_string(json, key, octal);
}

static gboolean add_files(GString *json, const AjReport *report, GError **error)
{
    AjLineCount count;

    aj_json_open(json, "files", '[');
    for (guint i = 0; i < report->listed->len; i++) {
        const AjChange *change = report->listed->pdata[i];

        if (!aj_report_count_lines(report, change, &count, error))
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

gboolean aj_print_report_json(const char *run, const char *checkpoint, const AjReport *report,
                              GError **error)
{
    g_autoptr(GString) json = g_string_new(NULL);

    aj_json_open(json, NULL, '{');
    aj_json_string(json, "run", run);
    aj_json_string(json, "checkpoint", checkpoint);
    aj_json_string(json, "project", report->changes->project.path);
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
