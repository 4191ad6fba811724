#include "helpers/diff/commits.h"

#include "helpers/diff/database.h"
#include "protocol/diff_protocol.h"

enum {
    MAX_COMMITS = 200,
    MAX_FILES = 1000, /* of each commit */
    MAX_DEPTH = 200,
    MAX_TREES = 100000,
};

typedef struct {
    git_repository *repository;
    GPtrArray *files;
    guint trees;
} Comparison;

static git_tree *open_subtree(const Comparison *comparison, const git_tree_entry *entry)
{
    git_tree *tree = NULL;

    if (entry != NULL && git_tree_entry_type(entry) == GIT_OBJECT_TREE)
        git_tree_lookup(&tree, comparison->repository, git_tree_entry_id(entry));
    return tree;
}

static void compare_trees(Comparison *comparison, const git_tree *before, const git_tree *after,
                          const char *prefix, int depth);

static void compare_entries(Comparison *comparison, const git_tree_entry *before,
                            const git_tree_entry *after, const char *prefix, int depth)
{
    if (before != NULL && after != NULL &&
        git_oid_equal(git_tree_entry_id(before), git_tree_entry_id(after)) &&
        git_tree_entry_filemode(before) == git_tree_entry_filemode(after))
        return;

    gboolean descends = depth < MAX_DEPTH && comparison->trees++ < MAX_TREES;
    g_autoptr(git_tree) old_tree = descends ? open_subtree(comparison, before) : NULL;
    g_autoptr(git_tree) new_tree = descends ? open_subtree(comparison, after) : NULL;
    g_autofree char *path =
        g_strconcat(prefix, git_tree_entry_name(after != NULL ? after : before), NULL);
    g_autofree char *inner = g_strconcat(path, "/", NULL);

    if ((before != NULL && old_tree == NULL) || (after != NULL && new_tree == NULL))
        g_ptr_array_add(comparison->files, g_steal_pointer(&path));
    compare_trees(comparison, old_tree, new_tree, inner, depth + 1);
}

/* Either tree may be NULL. libgit2's own diff would also read the subtrees that are equal. */
static void compare_trees(Comparison *comparison, const git_tree *before, const git_tree *after,
                          const char *prefix, int depth)
{
    for (gsize i = 0;
         after != NULL && i < git_tree_entrycount(after) && comparison->files->len < MAX_FILES;
         i++) {
        const git_tree_entry *entry = git_tree_entry_byindex(after, i);

        compare_entries(comparison,
                        before == NULL ? NULL
                                       : git_tree_entry_byname(before, git_tree_entry_name(entry)),
                        entry, prefix, depth);
    }
    for (gsize i = 0;
         before != NULL && i < git_tree_entrycount(before) && comparison->files->len < MAX_FILES;
         i++) {
        const git_tree_entry *entry = git_tree_entry_byindex(before, i);

        if (after == NULL || git_tree_entry_byname(after, git_tree_entry_name(entry)) == NULL)
            compare_entries(comparison, entry, NULL, prefix, depth);
    }
}

static void add_commit(GVariantBuilder *commits, git_repository *repository,
                       const git_commit *commit)
{
    const git_signature *signature = git_commit_author(commit);
    g_autofree char *author = g_strdup_printf("%s <%s>", signature->name, signature->email);
    g_autoptr(GPtrArray) files = g_ptr_array_new_null_terminated(1, g_free, TRUE);
    g_autoptr(git_commit) parent = NULL;
    g_autoptr(git_tree) before = NULL;
    g_autoptr(git_tree) after = NULL;

    if (git_commit_parent(&parent, commit, 0) == 0)
        git_commit_tree(&before, parent);
    git_commit_tree(&after, commit);
    compare_trees(&(Comparison){ repository, files, 0 }, before, after, "", 0);
    if (files->len >= MAX_FILES)
        g_ptr_array_add(files, g_strdup("..."));

    g_variant_builder_add(
        commits, "(s^ayx^ay@aay)", git_oid_tostr_s(git_commit_id(commit)), author,
        (gint64)signature->when.time, git_commit_message(commit),
        g_variant_new_bytestring_array((const char *const *)files->pdata, files->len));
}

typedef struct {
    git_repository *repository;
    git_odb *users;
    GHashTable *seen;
    GPtrArray *found; /* each after its parents */
    guint count;
    gboolean has_missed_some;
} Walk;

static void visit(Walk *walk, const git_oid *id)
{
    g_autoptr(git_commit) commit = NULL;

    if (!g_hash_table_add(walk->seen, g_strdup(git_oid_tostr_s(id))) ||
        git_odb_exists(walk->users, id))
        return;
    /* Git accepts some commits that libgit2 cannot parse. */
    if (++walk->count > MAX_COMMITS || git_commit_lookup(&commit, walk->repository, id) < 0) {
        walk->has_missed_some = TRUE;
        return;
    }
    for (guint i = 0; i < git_commit_parentcount(commit); i++)
        visit(walk, git_commit_parent_id(commit, i));
    g_ptr_array_add(walk->found, g_steal_pointer(&commit));
}

static void visit_tip(Walk *walk, const git_oid *id)
{
    g_autoptr(git_object) tag = NULL;
    g_autoptr(git_object) tagged = NULL;

    if (git_object_lookup(&tag, walk->repository, id, GIT_OBJECT_TAG) == 0 &&
        git_object_peel(&tagged, tag, GIT_OBJECT_COMMIT) == 0)
        id = git_object_id(tagged);
    visit(walk, id);
}

static GVariant *walk_from(git_repository *repository, git_odb *users, GVariant *tips)
{
    g_autofree const char **names = g_variant_get_strv(tips, NULL);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func((GDestroyNotify)git_commit_free);
    Walk walk = { repository, users, seen, found, 0, FALSE };
    GVariantBuilder commits;
    git_oid id;

    for (const char **name = names; *name != NULL; name++)
        if (git_oid_fromstr(&id, *name) == 0)
            visit_tip(&walk, &id);

    g_variant_builder_init(&commits, G_VARIANT_TYPE("a(sayxayaay)"));
    for (guint i = found->len; i > 0; i--)
        add_commit(&commits, repository, found->pdata[i - 1]);
    return g_variant_new(AJ_DIFF_COMMITS_TYPE, &commits, walk.has_missed_some);
}

GVariant *aj_commits_find_new(int users_objects, int jails_objects, GVariant *tips)
{
    g_auto(AjDatabase) database;

    return aj_database_open(&database, users_objects, jails_objects)
               ? walk_from(database.repository, database.users, tips)
               : NULL;
}
