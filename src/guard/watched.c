#include "guard/watched.h"

#include <fcntl.h>
#include <fnmatch.h>

#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "git/repository.h"
#include "plan/glob.h"
#include "plan/resolve.h"
#include "policy/expand.h"

typedef struct {
    const AjInventory *inventory;
    AjResolver *resolver;
    GHashTable *paths;
    GHashTable *directories;
    GPtrArray *targets; /* of links; NULL once the run has begun */
    gboolean is_last;
} Walk;

gboolean aj_watched_is_writable(const AjInventory *inventory, const char *path)
{
    return aj_path_find_above(inventory->lists[AJ_LIST_WRITABLE], path) >= 0 &&
           aj_path_find_above(inventory->lists[AJ_LIST_EXEMPT], path) < 0;
}

static gboolean needs_search(const char *pattern)
{
    return strstr(pattern, "/**/") != NULL;
}

/* A closed directory would hide a file until the user opens it again. */
static gboolean open_up(const Walk *walk, const char *path)
{
    aj_autofd int fd = walk->is_last ? aj_tree_open(AT_FDCWD, path, O_PATH | O_DIRECTORY) : -1;
    struct stat status;

    return fd >= 0 && fstat(fd, &status) == 0 && (~status.st_mode & (S_IRUSR | S_IXUSR)) &&
           aj_inventory_spans(walk->inventory, aj_nanoseconds(&status.st_ctim)) &&
           aj_watched_is_writable(walk->inventory, path) && aj_tree_let_owner_in(fd, &status);
}

/* Returns FALSE if the path's target is not watched. */
static gboolean add_links(Walk *walk, const char *path, const AjResolved *place)
{
    const AjInventory *inventory = walk->inventory;

    for (guint i = 0; i < place->links->len; i++) {
        const AjLink *link = place->links->pdata[i];
        gboolean is_known = !g_hash_table_add(walk->paths, g_strdup(link->path));

        if (walk->targets == NULL && aj_watched_is_writable(inventory, link->path) &&
            (!is_known || link->changed >= inventory->started))
            return FALSE;
    }
    /* A link is not followed to a directory above it, nor out of the project. */
    if (aj_path_beneath(path, place->real) != NULL ||
        (aj_path_beneath(path, inventory->project) != NULL &&
         aj_path_beneath(place->real, inventory->project) == NULL))
        return FALSE;
    if (walk->targets != NULL)
        g_ptr_array_add(walk->targets, aj_glob_escape(place->real));
    return TRUE;
}

static void add_path(Walk *walk, const char *path)
{
    g_auto(AjResolved) place = { 0 };

    aj_resolve(walk->resolver, path, &place);
    if (place.links->len > 0 && !add_links(walk, path, &place))
        return;
    if (place.obstacle != NULL && open_up(walk, place.obstacle)) {
        aj_resolver_free(walk->resolver);
        walk->resolver = aj_resolver_new();
        add_path(walk, path);
    }
    if (place.exists && !S_ISDIR(place.status.st_mode))
        g_hash_table_add(walk->paths, g_strdup(place.real));
    if (!place.exists || !S_ISDIR(place.status.st_mode) ||
        !g_hash_table_add(walk->directories, g_strdup(place.real)))
        return;

    open_up(walk, place.real);

    aj_autofd int directory = aj_tree_open(AT_FDCWD, place.real, O_PATH);
    g_autoptr(GPtrArray) names = aj_tree_list(directory);

    aj_fd_clear(&directory);
    for (guint i = 0; names != NULL && i < names->len; i++) {
        g_autofree char *child = g_build_filename(place.real, names->pdata[i], NULL);

        if (strcmp(names->pdata[i], "node_modules") != 0 && strcmp(names->pdata[i], ".git") != 0)
            add_path(walk, child);
    }
}

static GHashTable *new_set(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static GPtrArray *list(const AjInventory *inventory, GPtrArray *targets, gboolean is_last)
{
    const GPtrArray *patterns = inventory->lists[AJ_LIST_PATTERNS];
    const GPtrArray *before = inventory->lists[AJ_LIST_WATCHED];
    g_autoptr(GHashTable) paths = new_set();
    g_autoptr(GHashTable) directories = new_set();
    g_autoptr(GList) found = g_hash_table_get_keys(inventory->found);
    Walk walk = { inventory, aj_resolver_new(), paths, directories, targets, is_last };

    for (guint i = 0; i < before->len; i++)
        g_hash_table_add(paths, g_strdup(before->pdata[i]));
    for (guint i = 0; i < patterns->len; i++) {
        g_autoptr(GPtrArray) matches =
            needs_search(patterns->pdata[i])
                ? NULL
                : aj_glob_expand(patterns->pdata[i], AJ_GLOB_HIDES, NULL);

        for (guint j = 0; matches != NULL && j < matches->len; j++)
            add_path(&walk, matches->pdata[j]);
    }
    for (const GList *path = found; path != NULL; path = path->next) {
        add_path(&walk, path->data);
        if (targets == NULL)
            g_hash_table_add(paths, g_strdup(path->data));
    }
    aj_resolver_free(walk.resolver);

    g_autoptr(GList) all = g_list_sort(g_hash_table_get_keys(paths), (GCompareFunc)strcmp);
    GPtrArray *sorted = g_ptr_array_new_with_free_func(g_free);

    for (const GList *path = all; path != NULL; path = path->next)
        if (aj_watched_is_writable(inventory, path->data))
            g_ptr_array_add(sorted, g_strdup(path->data));
    return sorted;
}

void aj_watched_record(AjInventory *inventory)
{
    GPtrArray *targets = g_ptr_array_new_with_free_func(g_free);

    g_ptr_array_extend_and_steal(inventory->lists[AJ_LIST_WATCHED],
                                 list(inventory, targets, FALSE));
    g_ptr_array_extend_and_steal(inventory->lists[AJ_LIST_PATTERNS], targets);
}

GPtrArray *aj_watched_list(const AjInventory *inventory, gboolean is_last)
{
    return list(inventory, NULL, is_last);
}

GPtrArray *aj_watched_list_search_patterns(const AjInventory *inventory)
{
    const GPtrArray *all = inventory->lists[AJ_LIST_PATTERNS];
    GPtrArray *patterns = g_ptr_array_new();

    for (guint i = 0; i < all->len; i++)
        if (needs_search(all->pdata[i]))
            g_ptr_array_add(patterns, all->pdata[i]);
    return patterns;
}

static gboolean is_new_link(const AjInventory *inventory, const char *path)
{
    struct stat status = aj_tree_look(path);

    return S_ISLNK(status.st_mode) &&
           aj_inventory_spans(inventory, aj_nanoseconds(&status.st_ctim));
}

/* Packages bring such files along, and nobody opens a package as a project. */
void aj_watched_note_name(const AjInventory *inventory, const GPtrArray *patterns,
                          const char *directory, const char *name)
{
    for (guint i = 0; i < patterns->len; i++) {
        const char *pattern = patterns->pdata[i];
        const char *tail = strstr(pattern, "/**/") + strlen("/**/");
        gboolean is_on_the_way = g_str_has_prefix(tail, name) && tail[strlen(name)] == '/';

        if (!is_on_the_way && fnmatch(strrchr(pattern, '/') + 1, name, 0) != 0)
            continue;

        g_autofree char *path = g_build_filename(directory, name, NULL);
        const char *inside = aj_path_beneath(path, inventory->project);

        if (inside != NULL &&
            (aj_path_matches(path, pattern) || (is_on_the_way && is_new_link(inventory, path))) &&
            !aj_path_matches(inside, "**/node_modules/**") && !aj_is_under_dot_git(path))
            g_hash_table_add(inventory->found, g_steal_pointer(&path));
    }
}

gboolean aj_watched_was_found_later(const AjInventory *inventory, const char *path)
{
    const GPtrArray *patterns = inventory->lists[AJ_LIST_PATTERNS];

    if (aj_path_lookup_deepest(inventory->found, path) == NULL)
        return FALSE;
    for (guint i = 0; i < patterns->len; i++) {
        g_autofree char *beneath = g_strconcat(patterns->pdata[i], "/**", NULL);

        if (!needs_search(patterns->pdata[i]) && aj_path_matches(path, beneath))
            return FALSE;
    }
    return !g_ptr_array_find_with_equal_func(inventory->lists[AJ_LIST_WATCHED], path, g_str_equal,
                                             NULL);
}
