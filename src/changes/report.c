#include "changes/report.h"

#include "changes/git_vetting.h"
#include "changes/patch.h"
#include "common/path.h"
#include "common/text.h"
#include "git/config.h"
#include "git/control_files.h"
#include "git/refs.h"
#include "protocol/parse_client.h"

gboolean aj_report_shows_text(const AjChange *git_file)
{
    return git_file->content != NULL || strcmp(git_file->name, "exclude") == 0 ||
           (git_file->saved != NULL && git_file->git_path != NULL &&
            !aj_change_is_directory(git_file) && aj_control_file_match(git_file->git_path) != NULL);
}

/* An added or removed directory is implied by the files in it. */
static gboolean is_worth_listing(const AjChange *change)
{
    gboolean is_only_directory =
        (change->before.mode == 0 || change->after.mode == 0) && aj_change_is_directory(change);

    return !is_only_directory || !change->holds_changes;
}

/* `git status` rewrites the index, and `git gc` removes objects that it has packed. */
static gboolean is_housekeeping(const AjChange *change)
{
    if (g_strcmp0(change->git_path, "index") != 0)
        return aj_change_is_transient(change) ||
               (change->git_path != NULL &&
                aj_text_matches("(objects|logs)/.+(?<!/refs/stash)", change->git_path));
    return aj_change_stages_the_same(change);
}

/* Whether to list one of git's files. Of an added or removed directory, only the top is listed. */
static gboolean is_git_file_worth_listing(const AjChange *change, const char *common)
{
    const char *in_own = aj_path_beneath(change->path, common);
    const AjChange *parent = change->parent;

    if (change->saved != NULL && is_housekeeping(change))
        return FALSE;
    if (change->saved != NULL && change->after.mode != 0 && aj_report_shows_text(change))
        return TRUE;
    if (parent != NULL && parent->kind == AJ_CHANGE_GIT && parent->differs &&
        (parent->before.mode == 0 || parent->after.mode == 0))
        return FALSE;
    if (in_own != NULL &&
        aj_text_matches("(worktrees/[^/]+/)?((ORIG_)?HEAD|logs/HEAD)|packed-refs|refs/.+", in_own))
        return FALSE;
    return change->after.mode == 0 || change->git_path == NULL ||
           !aj_text_matches("((lfs/)?objects|logs)/.+(?<!/refs/stash)", change->git_path);
}

static void add_to_lists(AjReport *report, AjChange *change, const char *common,
                         GPtrArray *unwatched)
{
    if (change->reason != NULL)
        g_ptr_array_add(report->left_out, change);
    if (change->is_left_out)
        return;
    if (change->conflict != NULL)
        g_ptr_array_add(report->conflicts, change);

    if (change->kind == AJ_CHANGE_GIT && is_git_file_worth_listing(change, common))
        g_ptr_array_add(report->git_files, change);
    if (change->kind == AJ_CHANGE_GIT || !is_worth_listing(change))
        return;
    if (change->kind == AJ_CHANGE_IGNORED)
        g_ptr_array_add(report->ignored, change);
    else
        g_ptr_array_add(change->kind == AJ_CHANGE_WATCHED ? report->listed : unwatched, change);
}

AjReport *aj_report_new(AjChanges *changes, const GPtrArray *paths, GError **error)
{
    g_autoptr(AjReport) report = g_new(AjReport, 1);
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
        .ignored = g_ptr_array_new(),
        .hash_length = aj_changes_hash_length(changes, common),
    };
    /* A user who names a path is shown the ignored files there too. */
    if (is_whole)
        aj_mark_ignored(changes);
    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];

        if (!is_whole && aj_path_find_above(paths, change->path) < 0)
            continue;
        if (change->differs)
            add_to_lists(report, change, common, unwatched);
        else if (aj_change_is_unsaved(change) &&
                 (change->before.mode == 0 || change->after.mode == 0))
            g_ptr_array_add(report->ignored, change);
    }
    g_ptr_array_extend_and_steal(report->listed, unwatched);
    report->losses = aj_find_losses(report->ignored);

    aj_history_init(&report->history);
    if (is_whole)
        aj_history_read_refs(&report->history, changes);
    aj_history_read_commits(&report->history, changes, report->differ);
    report->staged = aj_staged_find(changes, is_whole ? NULL : paths, report->hash_length,
                                    report->differ, error);
    /* If the parser failed, a tracked file may pass for ignored, or a moved ref may be missing. */
    return report->staged != NULL && aj_parse_check(error) && aj_changes_check(changes, error)
               ? g_steal_pointer(&report)
               : NULL;
}

void aj_report_free(AjReport *report)
{
    aj_history_clear(&report->history);
    aj_differ_free(report->differ);
    g_ptr_array_unref(report->listed);
    g_ptr_array_unref(report->left_out);
    g_ptr_array_unref(report->git_files);
    g_ptr_array_unref(report->conflicts);
    g_ptr_array_unref(report->ignored);
    g_array_unref(report->losses);
    g_clear_pointer(&report->staged, g_array_unref);
    g_free(report);
}

gboolean aj_report_count_lines(const AjReport *report, const AjChange *change, AjLineCount *count,
                               GError **error)
{
    g_autoptr(GPtrArray) patches =
        aj_patches_make(change, report->hash_length, report->differ, error);

    *count = (AjLineCount){ 0 };
    for (guint i = 0; patches != NULL && i < patches->len; i++) {
        const AjPatch *patch = patches->pdata[i];

        count->added += patch->added;
        count->removed += patch->removed;
        count->is_binary |= patch->hunks == NULL;
    }
    return patches != NULL;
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

#define add(remarks, ...) g_ptr_array_add(remarks, g_strdup_printf(__VA_ARGS__))

static void add_changes(GPtrArray *remarks, const AjReport *report, const GPtrArray *list,
                        guint most, const char *what)
{
    for (guint i = 0; i < MIN(list->len, most); i++) {
        const AjChange *change = list->pdata[i];
        g_autofree char *name = aj_report_name(change);

        if (list == report->git_files)
            add(remarks, "git's own: %s %s", aj_report_verb(change), name);
        else if (list == report->left_out)
            add(remarks, "left out: %s %s", change->label, change->reason);
        else
            add(remarks, "conflict: %s was %s outside the jail too", change->label,
                change->conflict);
    }
    if (list->len > most)
        add(remarks, "and %u more %s", list->len - most, what);
}

static void add_staged(GPtrArray *remarks, const GArray *all, guint most)
{
    for (guint i = 0; i < MIN(all->len, most); i++) {
        const AjStaged *staged = &g_array_index(all, AjStaged, i);

        add(remarks, "staged: %s %s", staged->is_removed ? "the removal of" : "another version of",
            *staged->name != '\0' ? staged->name : "a file");
    }
    if (all->len > most)
        add(remarks, "and %u more staged", all->len - most);
}

static void add_losses(GPtrArray *remarks, const GArray *losses, guint most)
{
    for (guint i = 0; i < MIN(losses->len, most); i++) {
        const AjLoss *loss = &g_array_index(losses, AjLoss, i);
        const char *verb = loss->is_deleted ? "deleted" : "modified";

        if (loss->count == 1)
            add(remarks, "%s %s (ignored)", verb, loss->name);
        else
            add(remarks, "%s %s (%u ignored files)", verb, loss->name, loss->count);
    }
    if (losses->len > most)
        add(remarks, "and %u more deleted or modified; see agentjail diff --stat",
            losses->len - most);
}

GPtrArray *aj_report_remarks(const AjReport *report, guint most)
{
    GPtrArray *remarks = g_ptr_array_new_with_free_func(g_free);
    const GArray *refs = report->history.refs;

    for (guint i = 0; i < MIN(refs->len, most); i++) {
        const AjMovedRef *ref = &g_array_index(refs, AjMovedRef, i);
        g_autofree char *before = shorten(ref->before);
        g_autofree char *after = shorten(ref->after);

        add(remarks, "%s: %s -> %s", ref->name, before, after);
    }
    if (refs->len > most)
        add(remarks, "and %u more refs", refs->len - most);
    if (report->history.incomplete != NULL)
        add(remarks, "not all new commits are shown: %s", report->history.incomplete);
    add_changes(remarks, report, report->git_files, most, "of git's own");
    add_staged(remarks, report->staged, most);
    if (report->ignored->len > 0)
        add(remarks, "%u ignored file%s", report->ignored->len,
            report->ignored->len == 1 ? "" : "s");
    add_losses(remarks, report->losses, most);
    add_changes(remarks, report, report->left_out, most, "left out");
    add_changes(remarks, report, report->conflicts, most, "conflicts");
    return remarks;
}
