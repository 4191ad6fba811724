#include "helpers/diff/flaws.h"

#include <sys/stat.h>

enum {
    SUBMODULE_MODE = 0160000,
};

/* Opens the one file alone, since a genuine copy elsewhere would hide a forged object. */
static gboolean is_valid_file(AjObjects *jails, const char *file, gsize hash_length)
{
    if (g_str_has_suffix(file, ".idx")) {
        g_autoptr(AjPack) pack = aj_pack_open(jails->directory, file);

        if (pack == NULL || !aj_pack_is_sound(pack, hash_length))
            return FALSE;
        g_ptr_array_add(jails->packs, g_steal_pointer(&pack));
        return TRUE;
    }

    g_autofree char *id = g_strdup_printf("%.2s%s", file, file + MIN(strlen(file), 3));
    g_autoptr(GBytes) loose = aj_object_file_map(jails->directory, file);
    gsize size = 0;
    const guint8 *data = loose == NULL ? NULL : g_bytes_get_data(loose, &size);
    AjBytes stream = { data, size, FALSE };

    return size > 0 && aj_object_has_id(NULL, &stream, id) && stream.length == 0;
}

/* Adds the ids that `id` refers to. Files are added to `leaves` too, as they need not be read. */
static void add_references(AjObjects *jails, const char *id, GPtrArray *waiting, GHashTable *leaves)
{
    g_autoptr(GString) object =
        g_hash_table_contains(leaves, id) ? NULL : aj_objects_read(jails, id);
    g_autoptr(GArray) entries = aj_object_entries(object, strlen(id) / 2);
    g_auto(GStrv) links = aj_object_is(object, "commit ") || aj_object_is(object, "tag ")
                              ? aj_object_links(object)
                              : NULL;

    for (char **link = links; link != NULL && *link != NULL; link++)
        g_ptr_array_add(waiting, g_strdup(*link));
    for (guint i = 0; i < entries->len; i++) {
        const AjTreeEntry *entry = &g_array_index(entries, AjTreeEntry, i);

        if ((entry->mode & S_IFMT) != SUBMODULE_MODE)
            g_ptr_array_add(waiting, g_strdup(entry->id));
        if (S_ISREG(entry->mode))
            g_hash_table_add(leaves, g_strdup(entry->id));
    }
}

/* Assumes that the user's objects are complete. */
static char *find_missing(AjObjects *users, AjObjects *jails, GPtrArray *waiting)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) leaves = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    while (waiting->len > 0) {
        char *id = g_ptr_array_steal_index(waiting, waiting->len - 1);

        if (!g_hash_table_add(seen, id) || aj_objects_have(users, id))
            continue;
        if (!aj_objects_have(jails, id))
            return g_strdup_printf(
                "need the object %s, which neither side has (git gc may have pruned it)", id);
        add_references(jails, id, waiting, leaves);
    }
    return NULL;
}

GVariant *aj_flaws_find(AjObjects *users, AjObjects *jails, GVariant *new_objects)
{
    g_autofree const char **files = NULL;
    g_autofree const char **tips = NULL;
    g_autoptr(GPtrArray) waiting = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *flaw = NULL;
    guint32 hash_length;

    /* The jail's other packs are not applied, so what is in them counts as missing. */
    jails->packs = g_ptr_array_new();
    g_variant_get(new_objects, "(u^a&s^a&s)", &hash_length, &files, &tips);
    for (const char **file = files; flaw == NULL && *file != NULL; file++)
        if (!is_valid_file(jails, *file, hash_length))
            flaw = g_strdup_printf("come with objects/%s, which is damaged or forged", *file);

    for (const char **tip = tips; *tip != NULL; tip++)
        g_ptr_array_add(waiting, g_ascii_strdown(*tip, -1));
    if (flaw == NULL)
        flaw = find_missing(users, jails, waiting);
    return g_variant_new_bytestring(flaw != NULL ? flaw : "");
}
