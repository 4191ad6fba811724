#include "helpers/diff/flaws.h"

#include <git2/sys/odb_backend.h>

#include "common/fd.h"
#include "helpers/diff/database.h"

static guint hash_id(gconstpointer id)
{
    guint hash;

    memcpy(&hash, id, sizeof hash);
    return hash;
}

static gboolean are_equal_ids(gconstpointer a, gconstpointer b)
{
    return git_oid_equal(a, b);
}

static GHashTable *new_id_set(void)
{
    return g_hash_table_new_full(hash_id, are_equal_ids, g_free, NULL);
}

static gboolean add_id(GHashTable *set, const git_oid *id)
{
    return !g_hash_table_contains(set, id) && g_hash_table_add(set, g_memdup2(id, sizeof *id));
}

/* libgit2 checks the hash of every object that it reads. */
static gboolean matches_its_id(git_odb *objects, const git_oid *id)
{
    git_odb_object *object = NULL;
    gboolean is_read = git_odb_read(&object, objects, id) == 0;

    git_odb_object_free(object);
    return is_read;
}

typedef struct {
    git_odb *objects;
    GHashTable *seen;
} Pack;

/* Refuses an id that appears twice, since git might use the entry that was not checked. */
static int check_packed(const git_oid *id, void *data)
{
    Pack *pack = data;

    return add_id(pack->seen, id) && matches_its_id(pack->objects, id) ? 0 : -1;
}

/* Opens the one file alone, since a genuine copy elsewhere would hide a forged object. */
static gboolean is_valid_file(const char *directory, const char *file)
{
    g_autofree char *path = g_build_filename(directory, file, NULL);
    g_autoptr(GHashTable) seen = new_id_set();
    g_autoptr(git_odb) objects = NULL;
    git_odb_backend *backend;
    git_oid id;

    if (git_odb_new(&objects) < 0)
        return FALSE;
    if (g_str_has_suffix(file, ".idx"))
        return git_odb_backend_one_pack(&backend, path) == 0 &&
               git_odb_add_backend(objects, backend, 1) == 0 &&
               git_odb_foreach(objects, check_packed, &(Pack){ objects, seen }) == 0;

    g_autofree char *digits = g_strdup_printf("%.2s%s", file, file + MIN(strlen(file), 3));
    return git_oid_fromstr(&id, digits) == 0 &&
           git_odb_backend_loose(&backend, directory, -1, 0, 0, 0) == 0 &&
           git_odb_add_backend(objects, backend, 1) == 0 && matches_its_id(objects, &id);
}

static void add_references(const git_object *object, GArray *waiting)
{
    const git_commit *commit = (const git_commit *)object;
    const git_tree *tree = (const git_tree *)object;

    if (git_object_type(object) == GIT_OBJECT_TAG) {
        g_array_append_vals(waiting, git_tag_target_id((const git_tag *)object), 1);
    } else if (git_object_type(object) == GIT_OBJECT_COMMIT) {
        g_array_append_vals(waiting, git_commit_tree_id(commit), 1);
        for (guint i = 0; i < git_commit_parentcount(commit); i++)
            g_array_append_vals(waiting, git_commit_parent_id(commit, i), 1);
    } else {
        for (gsize i = 0; i < git_tree_entrycount(tree); i++) {
            const git_tree_entry *entry = git_tree_entry_byindex(tree, i);

            if (git_tree_entry_type(entry) != GIT_OBJECT_COMMIT)
                g_array_append_vals(waiting, git_tree_entry_id(entry), 1);
        }
    }
}

/* Assumes that the user's objects are complete. Skips those that only git can parse. */
static char *find_missing(const AjDatabase *database, GArray *waiting)
{
    g_autoptr(GHashTable) seen = new_id_set();

    while (waiting->len > 0) {
        git_oid id = g_array_index(waiting, git_oid, waiting->len - 1);
        g_autoptr(git_object) object = NULL;
        git_object_t type = GIT_OBJECT_INVALID;
        gsize size;

        g_array_set_size(waiting, waiting->len - 1);
        if (!add_id(seen, &id) ||
            git_odb_exists_ext(database->users, &id, GIT_ODB_LOOKUP_NO_REFRESH))
            continue;
        if (git_odb_read_header(&size, &type, database->both, &id) == GIT_ENOTFOUND)
            return g_strdup_printf("need the object %s, which neither side has (git gc may have "
                                   "pruned it)",
                                   git_oid_tostr_s(&id));
        if (type != GIT_OBJECT_BLOB &&
            git_object_lookup(&object, database->repository, &id, GIT_OBJECT_ANY) == 0)
            add_references(object, waiting);
    }
    return NULL;
}

GVariant *aj_flaws_find(int users_objects, int jails_objects, GVariant *new_objects)
{
    g_autofree char *directory = aj_fd_path(jails_objects);
    g_autofree const char **files = NULL;
    g_autofree const char **tips = NULL;
    g_autoptr(GArray) waiting = g_array_new(FALSE, FALSE, sizeof(git_oid));
    g_autofree char *flaw = NULL;
    g_auto(AjDatabase) database = { 0 };
    git_oid id;

    g_variant_get(new_objects, "(^a&s^a&s)", &files, &tips);
    for (const char **file = files; flaw == NULL && *file != NULL; file++)
        if (!is_valid_file(directory, *file))
            flaw = g_strdup_printf("come with objects/%s, which is damaged or forged", *file);

    for (const char **tip = tips; *tip != NULL; tip++)
        if (git_oid_fromstr(&id, *tip) == 0)
            g_array_append_val(waiting, id);
    if (flaw == NULL && waiting->len > 0) {
        if (!aj_database_open(&database, users_objects, jails_objects))
            return NULL;
        flaw = find_missing(&database, waiting);
    }
    return g_variant_new_bytestring(flaw != NULL ? flaw : "");
}
