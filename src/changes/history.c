#include "changes/history.h"

#include "common/path.h"
#include "common/text.h"
#include "git/refs.h"

enum {
    MAX_COMMITS = 200,
};

static void ref_clear(gpointer data)
{
    AjMovedRef *ref = data;

    g_free(ref->name);
    g_free(ref->before);
    g_free(ref->after);
}

static void commit_clear(gpointer data)
{
    AjCommit *commit = data;

    g_free(commit->id);
    g_free(commit->author);
    g_free(commit->message);
    g_strfreev(commit->files);
}

void aj_history_init(AjHistory *history)
{
    *history = (AjHistory){ g_array_new(FALSE, FALSE, sizeof(AjMovedRef)),
                            g_array_new(FALSE, FALSE, sizeof(AjCommit)), NULL };
    g_array_set_clear_func(history->refs, ref_clear);
    g_array_set_clear_func(history->commits, commit_clear);
}

void aj_history_clear(AjHistory *history)
{
    g_clear_pointer(&history->refs, g_array_unref);
    g_clear_pointer(&history->commits, g_array_unref);
    g_clear_pointer(&history->incomplete, g_free);
}

/* Reads a file as it will be after `apply`. */
static GString *read_result(const char *path, gconstpointer changes)
{
    gboolean is_applied = aj_change_is_applicable(aj_changes_find(changes, path, NULL));

    return aj_changes_read(changes, is_applied ? AJ_AFTER : AJ_BEFORE, path, NULL,
                           AJ_REFS_MAX_BYTES);
}

static void add_name(gpointer name, gpointer unused, gpointer names)
{
    (void)unused;
    g_hash_table_add(names, name);
}

void aj_history_read_refs(AjHistory *history, const AjChanges *changes)
{
    g_autofree char *own = aj_project_git_directory(&changes->project, FALSE);
    g_autofree char *common = aj_project_git_directory(&changes->project, TRUE);
    g_autoptr(AjRefs) before = aj_refs_new(own, common, NULL, NULL);
    g_autoptr(AjRefs) after = aj_refs_new(own, common, read_result, changes);
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);

    g_hash_table_add(names, "HEAD");
    for (guint i = 0; i < changes->all->len; i++) {
        const AjChange *change = changes->all->pdata[i];
        const char *name = aj_path_beneath(change->path, common);

        if (name == NULL || !aj_change_is_applicable(change))
            continue;
        if (g_str_has_prefix(name, "refs/") || (aj_text_matches("worktrees/[^/]+/HEAD", name) &&
                                                strcmp(change->parent->path, own) != 0))
            g_hash_table_add(names, (gpointer)name);
        if (history->incomplete == NULL && g_str_has_prefix(name, "reftable/"))
            history->incomplete = g_strdup("refs in a reftable are not read");
    }
    if (aj_change_is_applicable(aj_changes_find(changes, common, "packed-refs"))) {
        g_hash_table_foreach(aj_refs_packed(before), add_name, names);
        g_hash_table_foreach(aj_refs_packed(after), add_name, names);
    }

    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_keys(names), (GCompareFunc)strcmp);
    for (const GList *name = sorted; name != NULL; name = name->next) {
        AjMovedRef ref = { g_strdup(name->data), aj_refs_read(before, name->data),
                           aj_refs_read(after, name->data) };

        if (g_strcmp0(ref.before, ref.after) != 0)
            g_array_append_val(history->refs, ref);
        else
            ref_clear(&ref);
    }
}

static void find_commits(AjHistory *history, const GPtrArray *tips, AjDiffer *differ)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GVariant) answer = aj_differ_find_commits(differ, tips, &error);
    g_autoptr(GVariantIter) commits = NULL;
    gboolean has_more = FALSE;
    AjCommit commit;

    if (answer != NULL)
        g_variant_get(answer, AJ_DIFF_COMMITS_TYPE, &commits, &has_more);
    while (commits != NULL && history->commits->len < MAX_COMMITS &&
           g_variant_iter_next(commits, "(s^ayx^ay^aay)", &commit.id, &commit.author, &commit.time,
                               &commit.message, &commit.files))
        g_array_append_val(history->commits, commit);

    if (history->incomplete == NULL && (error != NULL || has_more))
        history->incomplete =
            g_strdup(error != NULL ? error->message
                                   : "there are too many, or one is malformed or stored elsewhere");
}

void aj_history_read_commits(AjHistory *history, AjDiffer *differ)
{
    g_autoptr(GPtrArray) tips = g_ptr_array_new();

    for (guint i = 0; i < history->refs->len; i++) {
        const AjMovedRef *ref = &g_array_index(history->refs, AjMovedRef, i);

        /* Commits that were only fetched are not the jail's work. */
        if (!aj_git_is_object_id(ref->after) || g_str_has_prefix(ref->name, "refs/remotes/"))
            continue;
        if (strlen(ref->after) == 40)
            g_ptr_array_add(tips, ref->after);
        else if (history->incomplete == NULL)
            history->incomplete = g_strdup("objects named by SHA-256 are not read");
    }
    if (tips->len > 0)
        find_commits(history, tips, differ);
}
