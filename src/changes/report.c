#include "changes/report.h"

#include "changes/ignored.h"
#include "common/path.h"
#include "common/text.h"
#include "git/refs.h"
#include "git/repository.h"

/* An added or removed directory is implied by the files in it. */
static gboolean is_worth_listing(const AjChange *change)
{
    gboolean is_only_directory =
        (change->before.mode == 0 || change->after.mode == 0) && aj_change_is_directory(change);

    return !is_only_directory || !change->holds_changes;
}

/* For git's files. If a whole directory is added or removed, only that directory is named. */
static gboolean is_worth_naming(const AjChange *change, const char *common)
{
    const char *in_own = aj_path_beneath(change->path, common);
    const AjChange *parent = change->parent;

    if (parent != NULL && parent->kind == AJ_CHANGE_GIT && parent->differs &&
        (parent->before.mode == 0 || parent->after.mode == 0))
        return FALSE;
    if (in_own != NULL &&
        aj_text_matches("(worktrees/[^/]+/)?((ORIG_)?HEAD|logs/HEAD)|packed-refs|refs/.+", in_own))
        return FALSE;
    return change->after.mode == 0 || change->git_path == NULL ||
           !aj_text_matches("((lfs/)?objects|logs)/.+(?<!/refs/stash)", change->git_path);
}

static void sort_in(AjReport *report, AjChange *change, const char *common, GPtrArray *unwatched)
{
    if (change->reason != NULL)
        g_ptr_array_add(report->left_out, change);
    if (change->is_left_out)
        return;
    if (change->conflict != NULL)
        g_ptr_array_add(report->conflicts, change);

    if (change->kind == AJ_CHANGE_GIT && is_worth_naming(change, common))
        g_ptr_array_add(report->git_files, change);
    if (change->kind == AJ_CHANGE_GIT || !is_worth_listing(change))
        return;
    if (change->kind == AJ_CHANGE_IGNORED)
        report->ignored++;
    else
        g_ptr_array_add(change->kind == AJ_CHANGE_WATCHED ? report->listed : unwatched, change);
}

AjReport *aj_report_new(AjChanges *changes, const GPtrArray *paths)
{
    AjReport *report = g_new(AjReport, 1);
    g_autofree char *common = aj_project_git_directory(&changes->project, TRUE);
    gboolean is_whole =
        paths == NULL || paths->len == 0 || aj_path_find_above(paths, changes->project.path) >= 0;
    GPtrArray *unwatched = g_ptr_array_new();

    *report = (AjReport){
        .changes = changes,
        .differ = aj_differ_new(changes, common),
        .listed = g_ptr_array_new(),
        .left_out = g_ptr_array_new(),
        .git_files = g_ptr_array_new(),
        .conflicts = g_ptr_array_new(),
        .hash_length = aj_repository_hash_length(common),
    };
    /* A user who names a path is shown the ignored files there too. */
    if (is_whole)
        aj_mark_ignored(changes);
    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];

        if (change->differs && (is_whole || aj_path_find_above(paths, change->path) >= 0))
            sort_in(report, change, common, unwatched);
    }
    g_ptr_array_extend_and_steal(report->listed, unwatched);

    aj_history_init(&report->history);
    if (is_whole)
        aj_history_read_refs(&report->history, changes);
    aj_history_read_commits(&report->history, report->differ);
    return report;
}

void aj_report_free(AjReport *report)
{
    aj_history_clear(&report->history);
    aj_differ_free(report->differ);
    g_ptr_array_unref(report->listed);
    g_ptr_array_unref(report->left_out);
    g_ptr_array_unref(report->git_files);
    g_ptr_array_unref(report->conflicts);
    g_free(report);
}

char *aj_report_name(const AjChange *change)
{
    return g_strconcat(change->label, aj_change_ends_as_directory(change) ? "/" : "", NULL);
}

const char *aj_report_verb(const AjChange *change)
{
    if (change->before.mode == 0 || change->after.mode == 0)
        return change->before.mode == 0 ? "added" : "deleted";
    return (change->before.mode & S_IFMT) == (change->after.mode & S_IFMT) ? "modified"
                                                                           : "replaced";
}

static char *shorten(const char *value)
{
    return value == NULL ? g_strdup("nothing")
                         : g_strndup(value, aj_git_is_object_id(value) ? 12 : 100);
}

static void add_rest(GPtrArray *remarks, guint count, guint most, const char *what)
{
    if (count > most)
        g_ptr_array_add(remarks, g_strdup_printf("and %u more %s", count - most, what));
}

static void add_history(GPtrArray *remarks, const AjReport *report, guint most)
{
    const GArray *refs = report->history.refs;

    for (guint i = 0; i < MIN(refs->len, most); i++) {
        const AjMovedRef *ref = &g_array_index(refs, AjMovedRef, i);
        g_autofree char *before = shorten(ref->before);
        g_autofree char *after = shorten(ref->after);

        g_ptr_array_add(remarks, g_strdup_printf("%s: %s -> %s", ref->name, before, after));
    }
    add_rest(remarks, refs->len, most, "refs");
    if (report->history.incomplete != NULL)
        g_ptr_array_add(remarks, g_strdup_printf("not all new commits are shown: %s",
                                                 report->history.incomplete));

    for (guint i = 0; i < MIN(report->git_files->len, most); i++) {
        g_autofree char *name = aj_report_name(report->git_files->pdata[i]);

        g_ptr_array_add(
            remarks,
            g_strdup_printf("git's own: %s %s", aj_report_verb(report->git_files->pdata[i]), name));
    }
    add_rest(remarks, report->git_files->len, most, "of git's own");
}

GPtrArray *aj_report_remarks(const AjReport *report, guint most)
{
    GPtrArray *remarks = g_ptr_array_new_with_free_func(g_free);

    add_history(remarks, report, most);
    if (report->ignored > 0)
        g_ptr_array_add(remarks, g_strdup_printf("%u ignored file%s", report->ignored,
                                                 report->ignored == 1 ? "" : "s"));

    for (guint i = 0; i < MIN(report->left_out->len, most); i++) {
        const AjChange *change = report->left_out->pdata[i];

        g_ptr_array_add(remarks, g_strdup_printf("left out: %s %s", change->label, change->reason));
    }
    add_rest(remarks, report->left_out->len, most, "left out");

    for (guint i = 0; i < MIN(report->conflicts->len, most); i++) {
        const AjChange *change = report->conflicts->pdata[i];

        g_ptr_array_add(remarks, g_strdup_printf("conflict: %s was %s outside the jail too",
                                                 change->label, change->conflict));
    }
    add_rest(remarks, report->conflicts->len, most, "conflicts");
    return remarks;
}
