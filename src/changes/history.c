#include "changes/history.h"

#include <fcntl.h>

#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "git/refs.h"

enum {
    MAX_COMMITS = 200,
    MAX_REF_DEPTH = 16,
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

static GString *read_before(const char *path, gconstpointer changes)
{
    return aj_changes_read(changes, AJ_BEFORE, path, NULL, AJ_REFS_MAX_BYTES);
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
    g_autoptr(AjRefs) before = aj_refs_new(own, common, read_before, changes);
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
    }
    if (aj_refs_tabled(before) != NULL)
        g_hash_table_foreach(aj_refs_tabled(before), add_name, names);
    if (aj_refs_tabled(after) != NULL)
        g_hash_table_foreach(aj_refs_tabled(after), add_name, names);
    if (aj_refs_lack_tables(after))
        history->incomplete = g_strdup("a reftable is missing or malformed");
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

static void find_commits(AjHistory *history, const GPtrArray *old_tips, const GPtrArray *tips,
                         AjDiffer *differ)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GVariant) answer = aj_differ_find_commits(differ, old_tips, tips, &error);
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

static void add_tip(gpointer unused, gpointer value, gpointer tips)
{
    (void)unused;
    if (aj_git_is_object_id(value))
        g_ptr_array_add(tips, g_ascii_strdown(value, -1));
}

/* `name` is a loose ref on the disk, or a directory of them. */
static void add_loose_tips(AjRefs *refs, int common, const char *name, int depth, GPtrArray *tips)
{
    aj_autofd int directory = aj_tree_open(common, name, O_PATH | O_DIRECTORY);
    g_autoptr(GPtrArray) names = depth < MAX_REF_DEPTH ? aj_tree_list(directory) : NULL;
    g_autofree char *value = directory < 0 ? aj_refs_read(refs, name) : NULL;

    add_tip(NULL, value, tips);
    for (guint i = 0; names != NULL && i < names->len; i++) {
        g_autofree char *inner = g_build_filename(name, names->pdata[i], NULL);

        add_loose_tips(refs, common, inner, depth + 1, tips);
    }
}

/* Adds what the refs held before. Some of their files may be gone from the disk. */
static void add_old_tips(const AjChanges *changes, GPtrArray *tips)
{
    g_autofree char *own = aj_project_git_directory(&changes->project, FALSE);
    g_autofree char *common = aj_project_git_directory(&changes->project, TRUE);
    g_autoptr(AjRefs) refs = aj_refs_new(own, common, read_before, changes);
    aj_autofd int directory = aj_tree_open(AT_FDCWD, common, O_PATH);

    g_hash_table_foreach(aj_refs_tabled(refs) != NULL ? aj_refs_tabled(refs) : aj_refs_packed(refs),
                         add_tip, tips);
    add_loose_tips(refs, directory, "HEAD", 0, tips);
    add_loose_tips(refs, directory, "refs", 0, tips);
    for (guint i = 0; i < changes->all->len; i++) {
        const AjChange *change = changes->all->pdata[i];
        const char *name = aj_path_beneath(change->path, common);

        if (name != NULL && change->after.mode == 0 && S_ISREG(change->before.mode))
            add_loose_tips(refs, -1, name, 0, tips);
    }
}

void aj_history_read_commits(AjHistory *history, const AjChanges *changes, AjDiffer *differ)
{
    g_autoptr(GPtrArray) old_tips = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) tips = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < history->refs->len; i++) {
        const AjMovedRef *ref = &g_array_index(history->refs, AjMovedRef, i);

        add_tip(NULL, ref->before, old_tips);
        /* Commits that were only fetched are not the jail's work. */
        if (!g_str_has_prefix(ref->name, "refs/remotes/"))
            add_tip(NULL, ref->after, tips);
    }
    if (tips->len == 0)
        return;
    add_old_tips(changes, old_tips);
    find_commits(history, old_tips, tips, differ);
}
