#include "helpers/diff/versions.h"

#include <sys/stat.h>

enum {
    MAX_TAGS = 10,
    MAX_NEW_COMMITS = 1000,
    MAX_TREES = 2000,
    /* Beyond the tips themselves. */
    MAX_LOOKUPS = 1000000,
};

typedef struct {
    GString *object;
    GArray *entries;
    GHashTable *by_name;
} Tree;

typedef struct {
    AjObjects *objects;
    GHashTable *trees; /* by id */
    GHashTable *seen;  /* the ids of the commits that the tips lead to */
    GQueue waiting;
} Walk;

static void tree_free(gpointer data)
{
    Tree *tree = data;

    g_hash_table_unref(tree->by_name);
    g_array_unref(tree->entries);
    if (tree->object != NULL)
        g_string_free(tree->object, TRUE);
    g_free(tree);
}

static const Tree *load_tree(Walk *walk, const char *id)
{
    Tree *tree = g_hash_table_lookup(walk->trees, id);

    if (tree != NULL)
        return tree;
    tree = g_new(Tree, 1);
    tree->object = aj_objects_read(walk->objects, id);
    tree->entries = aj_object_entries(tree->object, strlen(id) / 2);
    tree->by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < tree->entries->len; i++) {
        AjTreeEntry *entry = &g_array_index(tree->entries, AjTreeEntry, i);

        g_hash_table_insert(tree->by_name, (gpointer)entry->name, entry);
    }
    g_hash_table_insert(walk->trees, g_strdup(id), tree);
    return tree;
}

/* A mode of 0 asks whether the path is missing. A tree that cannot be read proves nothing. */
static gboolean tree_has(Walk *walk, const char *top, const char *path, guint mode, const char *id)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    const char *tree_id = top;

    if (g_hash_table_size(walk->trees) > MAX_TREES)
        g_hash_table_remove_all(walk->trees);
    for (char **name = names; *name != NULL; name++) {
        const Tree *tree = load_tree(walk, tree_id);
        const AjTreeEntry *entry = g_hash_table_lookup(tree->by_name, *name);

        if (entry == NULL || (name[1] != NULL && !S_ISDIR(entry->mode)))
            return mode == 0 && aj_object_is(tree->object, "tree ");
        if (name[1] == NULL)
            return entry->mode == mode && strcmp(entry->id, id) == 0;
        tree_id = entry->id;
    }
    return FALSE;
}

/* Returns a commit's tree and then its parents, or NULL. Follows tags. */
static GStrv read_commit(const Walk *walk, const char *id, int depth)
{
    g_autoptr(GString) object = aj_objects_read(walk->objects, id);
    g_auto(GStrv) links = object == NULL ? NULL : aj_object_links(object);

    if (links == NULL || *links == NULL)
        return NULL;
    if (aj_object_is(object, "tag ") && depth < MAX_TAGS)
        return read_commit(walk, *links, depth + 1);
    return aj_object_is(object, "commit ") ? g_steal_pointer(&links) : NULL;
}

static void enqueue(Walk *walk, const char *id)
{
    if (!g_hash_table_contains(walk->seen, id)) {
        g_queue_push_tail(&walk->waiting, g_strdup(id));
        g_hash_table_add(walk->seen, g_queue_peek_tail(&walk->waiting));
    }
}

/* Returns the links of the first commit that the tips lead to, on the way from `head`. */
static GStrv find_fork_point(const Walk *walk, const char *head)
{
    g_autofree char *id = g_strdup(head);

    for (int i = 0; i < MAX_NEW_COMMITS; i++) {
        g_auto(GStrv) links = read_commit(walk, id, 0);

        if (g_hash_table_contains(walk->seen, id))
            return g_steal_pointer(&links);
        if (links == NULL || links[1] == NULL)
            break;
        g_free(id);
        id = g_strdup(links[1]);
    }
    return NULL;
}

/* Checks the versions that are still open, and returns how many are left. */
static guint check_commit(Walk *walk, const char *tree, GVariant *versions, gboolean for_missing,
                          guint8 *found)
{
    guint open = 0;

    for (gsize i = 0; i < g_variant_n_children(versions); i++) {
        const char *path;
        const char *id;
        guint mode;

        if (found[i])
            continue;
        g_variant_get_child(versions, i, "(^&ayu^&ay)", &path, &mode, &id);
        found[i] = (mode == 0) == for_missing && tree_has(walk, tree, path, mode, id);
        open += !found[i] && *path != '\0';
    }
    return open;
}

GVariant *aj_versions_find(AjObjects *objects, GVariant *question)
{
    g_autofree const char **tips = NULL;
    g_autoptr(GVariant) versions = NULL;
    g_autoptr(GHashTable) trees = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, tree_free);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Walk walk = { objects, trees, seen, G_QUEUE_INIT };
    const char *head;
    guint max_commits;

    g_variant_get(question, "(^a&ay^&ayu@a(ayuay))", &tips, &head, &max_commits, &versions);
    for (const char **id = tips; *id != NULL; id++)
        enqueue(&walk, *id);

    gsize count = g_variant_n_children(versions);
    g_autofree guint8 *found = g_new0(guint8, count + 1);
    gsize left = walk.waiting.length + MIN(max_commits, MAX_LOOKUPS / (count + 1));

    for (gsize open = count; open > 0 && left > 0 && walk.waiting.length > 0; left--) {
        g_auto(GStrv) links = read_commit(&walk, g_queue_pop_head(&walk.waiting), 0);

        if (links == NULL)
            continue;
        for (char **parent = links + 1; *parent != NULL; parent++)
            enqueue(&walk, *parent);
        open = check_commit(&walk, *links, versions, FALSE, found);
    }
    g_queue_clear(&walk.waiting);

    g_auto(GStrv) fork = find_fork_point(&walk, head);
    if (fork != NULL)
        check_commit(&walk, *fork, versions, TRUE, found);
    return g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, found, count, 1);
}
