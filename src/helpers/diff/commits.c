#include "helpers/diff/commits.h"

#include <sys/stat.h>

#include "common/text.h"
#include "protocol/diff_protocol.h"

enum {
    MAX_COMMITS = 200,
    MAX_OLD_COMMITS = 100000,
    MAX_FILES = 1000, /* of each commit */
    MAX_DEPTH = 200,
    MAX_TREES = 100000,
};

typedef struct {
    AjObjects *objects;
    GPtrArray *files;
    guint trees;
} Comparison;

static void compare_trees(Comparison *comparison, const GString *before, const GString *after,
                          gsize hash_length, const char *prefix, int depth);

static GString *read_subtree(Comparison *comparison, const AjTreeEntry *entry, int depth)
{
    return entry != NULL && S_ISDIR(entry->mode) && depth < MAX_DEPTH &&
                   comparison->trees++ < MAX_TREES
               ? aj_objects_read(comparison->objects, entry->id)
               : NULL;
}

static void compare_entries(Comparison *comparison, const AjTreeEntry *before,
                            const AjTreeEntry *after, const char *prefix, int depth)
{
    if (comparison->files->len >= MAX_FILES ||
        (before != NULL && after != NULL && strcmp(before->id, after->id) == 0 &&
         before->mode == after->mode))
        return;

    const AjTreeEntry *either = after != NULL ? after : before;
    g_autoptr(GString) old_tree = read_subtree(comparison, before, depth);
    g_autoptr(GString) new_tree = read_subtree(comparison, after, depth);
    g_autofree char *path = g_strconcat(prefix, either->name, NULL);
    g_autofree char *inner = g_strconcat(path, "/", NULL);

    if ((before != NULL && old_tree == NULL) || (after != NULL && new_tree == NULL))
        g_ptr_array_add(comparison->files, g_steal_pointer(&path));
    compare_trees(comparison, old_tree, new_tree, strlen(either->id) / 2, inner, depth + 1);
}

/* Either tree may be NULL. */
static void compare_trees(Comparison *comparison, const GString *before, const GString *after,
                          gsize hash_length, const char *prefix, int depth)
{
    g_autoptr(GArray) olds = aj_object_entries(before, hash_length);
    g_autoptr(GArray) news = aj_object_entries(after, hash_length);
    g_autoptr(GHashTable) unpaired = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = 0; i < olds->len; i++) {
        AjTreeEntry *entry = &g_array_index(olds, AjTreeEntry, i);

        g_hash_table_insert(unpaired, (gpointer)entry->name, entry);
    }
    for (guint i = 0; i < news->len; i++) {
        const AjTreeEntry *entry = &g_array_index(news, AjTreeEntry, i);

        compare_entries(comparison, g_hash_table_lookup(unpaired, entry->name), entry, prefix,
                        depth);
        g_hash_table_remove(unpaired, entry->name);
    }
    for (guint i = 0; i < olds->len; i++)
        if (g_hash_table_contains(unpaired, g_array_index(olds, AjTreeEntry, i).name))
            compare_entries(comparison, &g_array_index(olds, AjTreeEntry, i), NULL, prefix, depth);
}

typedef struct {
    char *id;
    GString *object; /* this and `links` are NULL if it is no readable commit */
    GStrv links;
    gint64 time;
    gboolean is_old;
    gboolean is_listed;
} Commit;

typedef struct {
    AjObjects *objects;
    GHashTable *commits; /* by id */
    GSequence *waiting;  /* old commits whose parents are not marked yet, the newest first */
    guint count;
    GPtrArray *found; /* each after its parents */
    gboolean has_missed_some;
} Walk;

static void commit_free(gpointer data)
{
    Commit *commit = data;

    if (commit->object != NULL)
        g_string_free(commit->object, TRUE);
    g_strfreev(commit->links);
    g_free(commit->id);
    g_free(commit);
}

static const char *text_of(const Commit *commit)
{
    return (const char *)aj_object_content(commit->object).data;
}

/* Returns the name and address on the line that starts with `key`. */
static char *read_person(const Commit *commit, const char *key, gint64 *time)
{
    const char *line = aj_text_after_key(text_of(commit), key);
    char *person = line == NULL ? g_strdup("") : g_strndup(line, strcspn(line, "\n"));
    char *end = strrchr(person, '>');

    *time = end == NULL ? 0 : g_ascii_strtoll(end + 1, NULL, 10);
    if (end != NULL)
        end[1] = '\0';
    return g_strstrip(person);
}

/* Follows tags. */
static Commit *load(Walk *walk, const char *id, int depth)
{
    Commit *commit = g_hash_table_lookup(walk->commits, id);

    if (commit != NULL)
        return commit;

    g_autoptr(GString) object = aj_objects_read(walk->objects, id);
    g_auto(GStrv) links = object == NULL ? NULL : aj_object_links(object);
    gboolean has_links = links != NULL && *links != NULL;

    if (has_links && aj_object_is(object, "tag ") && depth < MAX_DEPTH)
        return load(walk, *links, depth + 1);
    commit = g_new0(Commit, 1);
    commit->id = g_strdup(id);
    g_hash_table_insert(walk->commits, commit->id, commit);
    if (has_links && aj_object_is(object, "commit ")) {
        commit->object = g_steal_pointer(&object);
        commit->links = g_steal_pointer(&links);
        g_free(read_person(commit, "committer ", &commit->time));
    }
    return commit;
}

static int compare_times(gconstpointer a, gconstpointer b, gpointer unused)
{
    gint64 first = ((const Commit *)a)->time;
    gint64 second = ((const Commit *)b)->time;

    (void)unused;
    return (first < second) - (first > second);
}

static void mark_old(Walk *walk, const char *id)
{
    Commit *commit = load(walk, id, 0);

    if (!commit->is_old && commit->links != NULL)
        g_sequence_insert_sorted(walk->waiting, commit, compare_times, NULL);
    commit->is_old = TRUE;
}

/* Reads the old history only back to the commit's time. A wrong time cannot hide a new commit. */
static gboolean is_old(Walk *walk, const Commit *commit)
{
    while (!commit->is_old && !g_sequence_is_empty(walk->waiting) &&
           g_hash_table_size(walk->commits) < MAX_OLD_COMMITS) {
        GSequenceIter *first = g_sequence_get_begin_iter(walk->waiting);
        const Commit *newest = g_sequence_get(first);

        if (newest->time < commit->time)
            break;
        g_sequence_remove(first);
        for (char **parent = newest->links + 1; *parent != NULL; parent++)
            mark_old(walk, *parent);
    }
    return commit->is_old;
}

static void visit(Walk *walk, const char *id)
{
    Commit *commit = load(walk, id, 0);

    if (commit->is_listed || is_old(walk, commit))
        return;
    commit->is_listed = TRUE;
    if (++walk->count > MAX_COMMITS || commit->links == NULL) {
        walk->has_missed_some = TRUE;
        return;
    }
    for (char **parent = commit->links + 1; *parent != NULL; parent++)
        visit(walk, *parent);
    g_ptr_array_add(walk->found, commit);
}

static void add_commit(GVariantBuilder *commits, Walk *walk, const Commit *commit)
{
    const Commit *parent = commit->links[1] == NULL ? NULL : load(walk, commit->links[1], 0);
    gboolean has_parent = parent != NULL && parent->links != NULL;
    g_autoptr(GString) before = has_parent ? aj_objects_read(walk->objects, *parent->links) : NULL;
    g_autoptr(GString) after = aj_objects_read(walk->objects, *commit->links);
    g_autoptr(GPtrArray) files = g_ptr_array_new_null_terminated(1, g_free, TRUE);
    const char *gap = strstr(text_of(commit), "\n\n");
    gint64 time;
    g_autofree char *author = read_person(commit, "author ", &time);

    walk->has_missed_some |= after == NULL || (parent != NULL && before == NULL);
    compare_trees(&(Comparison){ walk->objects, files, 0 }, before, after, strlen(commit->id) / 2,
                  "", 0);
    if (files->len >= MAX_FILES)
        g_ptr_array_add(files, g_strdup("..."));

    g_variant_builder_add(
        commits, "(s^ayx^ay@aay)", commit->id, author, time,
        gap == NULL ? "" : gap + strspn(gap, "\n"),
        g_variant_new_bytestring_array((const char *const *)files->pdata, files->len));
}

GVariant *aj_commits_find_new(AjObjects *objects, GVariant *tips)
{
    g_autofree const char **olds = NULL;
    g_autofree const char **news = NULL;
    g_autoptr(GHashTable) all = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, commit_free);
    g_autoptr(GSequence) waiting = g_sequence_new(NULL);
    g_autoptr(GPtrArray) found = g_ptr_array_new();
    Walk walk = { objects, all, waiting, 0, found, FALSE };
    GVariantBuilder commits;

    g_variant_get(tips, "(^a&s^a&s)", &olds, &news);
    for (const char **id = olds; *id != NULL; id++)
        mark_old(&walk, *id);
    for (const char **id = news; *id != NULL; id++)
        visit(&walk, *id);

    g_variant_builder_init(&commits, G_VARIANT_TYPE("a(sayxayaay)"));
    for (guint i = found->len; i > 0; i--)
        add_commit(&commits, &walk, found->pdata[i - 1]);
    return g_variant_new(AJ_DIFF_COMMITS_TYPE, &commits, walk.has_missed_some);
}
