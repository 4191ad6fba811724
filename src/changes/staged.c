#include "changes/staged.h"

#include <fcntl.h>

#include "changes/patch.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "git/index.h"

typedef struct {
    const AjChanges *changes;
    const char *checkout;
    const GPtrArray *paths;
    gsize hash_length;
    AjDiffer *differ;
    GArray *found;
} Search;

static void staged_clear(gpointer data)
{
    AjStaged *staged = data;

    g_free(staged->name);
    if (staged->hunks != NULL)
        g_string_free(staged->hunks, TRUE);
}

/* Returns a set of "MODE ID NAME". A split index has most of its entries in a sharedindex file. */
static GHashTable *read_entries(const Search *search, AjSide side, const char *directory,
                                const GPtrArray *files)
{
    GHashTable *entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (guint i = 0; i < files->len; i++) {
        const char *name = files->pdata[i];

        if (!aj_text_matches(AJ_INDEX_FILES, name))
            continue;

        /* Passing on only the entries that differ keeps a large project's diff quick. */
        int other = strcmp(name, "index") != 0
                        ? -1
                        : aj_changes_open(search->changes, side == AJ_AFTER ? AJ_BEFORE : AJ_AFTER,
                                          directory, name);
        g_autofree char **lines = aj_index_read_entries(
            aj_changes_open(search->changes, side, directory, name), other, search->hash_length);

        for (char **line = lines; line != NULL && *line != NULL; line++)
            g_hash_table_add(entries, *line);
    }
    return entries;
}

static const char *name_of(const Search *search, const char *entry)
{
    return entry + strlen("100644  ") + 2 * search->hash_length;
}

/* Returns the file's real path, or NULL if it is not asked for. */
static char *choose(const Search *search, const char *name)
{
    g_autofree char *path = g_build_filename(search->checkout, name, NULL);

    return search->paths == NULL || aj_path_find_above(search->paths, path) >= 0
               ? g_steal_pointer(&path)
               : NULL;
}

static GString *read_file(const AjChanges *changes, const char *path)
{
    const AjChange *change = aj_changes_find(changes, path, NULL);
    g_autofree char *target = change == NULL ? g_file_read_link(path, NULL) : NULL;

    if (change != NULL)
        return aj_change_read(change, AJ_AFTER, AJ_DIFF_MAX_BYTES);
    return target != NULL ? g_string_new(target) : aj_tree_read(AT_FDCWD, path, AJ_DIFF_MAX_BYTES);
}

static gboolean add_if_unseen(const Search *search, const char *entry, GError **error)
{
    const char *name = name_of(search, entry);
    g_autofree char *path = choose(search, name);

    /* A submodule's commit and a sparse directory have no text. */
    if (path == NULL || (!g_str_has_prefix(entry, "10") && !g_str_has_prefix(entry, "12")))
        return TRUE;

    g_autofree char *id = g_strndup(entry + strlen("100644 "), 2 * search->hash_length);
    g_autoptr(GString) file =
        strstr(path, "/../") != NULL ? NULL : read_file(search->changes, path);
    g_autofree char *files_id =
        file == NULL ? NULL : aj_git_blob_id(file->str, file->len, search->hash_length);
    if (g_strcmp0(files_id, id) == 0)
        return TRUE;

    g_autoptr(GString) blob = aj_differ_read_blob(search->differ, id, error);
    AjStaged staged = { g_strdup(name), NULL, FALSE };

    if (file == NULL)
        file = g_string_new(NULL);
    if (blob != NULL)
        staged.hunks = aj_patch_spell_hunks(file, blob, search->differ, error);
    g_array_append_val(search->found, staged);
    return *error == NULL;
}

/* A split index repeats entries without their names, if only to note a file's new time. */
static void remove_repeated(const Search *search, GHashTable *entries)
{
    g_autoptr(GPtrArray) nameless = g_ptr_array_new_with_free_func(g_free);
    GHashTableIter each;
    gpointer entry;

    for (g_hash_table_iter_init(&each, entries); g_hash_table_iter_next(&each, &entry, NULL);)
        if (*name_of(search, entry) != '\0')
            g_ptr_array_add(nameless, g_strndup(entry, name_of(search, entry) - (char *)entry));
    for (guint i = 0; i < nameless->len; i++)
        g_hash_table_remove(entries, nameless->pdata[i]);
}

/* Adds the files that stay, but that the next commit would remove. */
static void add_removed(const Search *search, GHashTable *before, GHashTable *after)
{
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    GHashTableIter each;
    gpointer entry;

    for (g_hash_table_iter_init(&each, after); g_hash_table_iter_next(&each, &entry, NULL);)
        g_hash_table_add(names, (gpointer)name_of(search, entry));
    for (g_hash_table_iter_init(&each, before); g_hash_table_iter_next(&each, &entry, NULL);) {
        const char *name = name_of(search, entry);
        g_autofree char *path =
            g_hash_table_add(names, (gpointer)name) ? choose(search, name) : NULL;
        mode_t mode =
            path == NULL ? 0 : aj_changes_stat(search->changes, AJ_AFTER, path, NULL).mode;

        if (mode != 0 && !S_ISDIR(mode))
            g_array_append_vals(search->found, &(AjStaged){ g_strdup(name), NULL, TRUE }, 1);
    }
}

static int compare_names(gconstpointer a, gconstpointer b)
{
    return strcmp(((const AjStaged *)a)->name, ((const AjStaged *)b)->name);
}

GArray *aj_staged_find(const AjChanges *changes, const GPtrArray *paths, gsize hash_length,
                       AjDiffer *differ, GError **error)
{
    g_autofree char *own = aj_project_git_directory(&changes->project, FALSE);
    const AjChange *index = aj_changes_find(changes, own, "index");
    g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(AjStaged));
    g_autofree char *checkout = aj_repository_find_checkout(changes->project.path, own);
    Search search = { changes, checkout, paths, hash_length, differ, found };

    g_array_set_clear_func(found, staged_clear);
    if (!aj_change_is_applicable(index) || index->after.mode == 0)
        return g_steal_pointer(&found);

    aj_autofd int directory = aj_tree_open(AT_FDCWD, own, O_PATH);
    g_autoptr(GPtrArray) files = aj_tree_list(directory);

    if (files == NULL)
        files = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < changes->all->len; i++) {
        const AjChange *change = changes->all->pdata[i];

        if (change->parent == index->parent &&
            !g_ptr_array_find_with_equal_func(files, change->name, g_str_equal, NULL))
            g_ptr_array_add(files, g_strdup(change->name));
    }

    g_autoptr(GHashTable) before = read_entries(&search, AJ_BEFORE, own, files);
    g_autoptr(GHashTable) after = read_entries(&search, AJ_AFTER, own, files);
    GHashTableIter each;
    gpointer entry;

    remove_repeated(&search, after);
    for (g_hash_table_iter_init(&each, after); g_hash_table_iter_next(&each, &entry, NULL);)
        if (!g_hash_table_contains(before, entry) && !add_if_unseen(&search, entry, error))
            return NULL;
    add_removed(&search, before, after);
    g_array_sort(found, compare_names);
    return g_steal_pointer(&found);
}

gboolean aj_change_stages_the_same(const AjChange *index)
{
    g_autofree char *directory = g_path_get_dirname(index->path);
    gsize hash_length = aj_repository_hash_length(directory);
    g_autofree char *before = aj_index_read_digest(aj_change_open(index, AJ_BEFORE), hash_length);
    g_autofree char *after = aj_index_read_digest(aj_change_open(index, AJ_AFTER), hash_length);

    return before != NULL && g_strcmp0(before, after) == 0;
}
