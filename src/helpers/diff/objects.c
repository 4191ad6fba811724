#include "helpers/diff/objects.h"

#include "common/fd.h"

static gboolean is_id(const char *text)
{
    gsize length = strspn(text, "0123456789abcdef");

    return (length == 40 || length == 64) && text[length] == '\0';
}

static GPtrArray *packs_of(AjObjects *objects)
{
    if (objects->packs != NULL)
        return objects->packs;

    g_autofree char *top = aj_fd_path(objects->directory);
    g_autofree char *path = g_build_filename(top, "pack", NULL);
    g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);

    objects->packs = g_ptr_array_new();
    for (const char *name; directory != NULL && (name = g_dir_read_name(directory)) != NULL;) {
        g_autofree char *index = g_build_filename("pack", name, NULL);
        AjPack *pack =
            g_str_has_suffix(name, ".idx") ? aj_pack_open(objects->directory, index) : NULL;

        if (pack != NULL)
            g_ptr_array_add(objects->packs, pack);
    }
    return objects->packs;
}

static GBytes *map_loose(const AjObjects *objects, const char *id)
{
    g_autofree char *path = g_strdup_printf("%.2s/%s", id, id + 2);

    return aj_object_file_map(objects->directory, path);
}

gboolean aj_objects_have(AjObjects *objects, const char *id)
{
    for (guint i = 0; i < packs_of(objects)->len; i++)
        if (aj_pack_has(objects->packs->pdata[i], id))
            return TRUE;

    g_autoptr(GBytes) file = map_loose(objects, id);
    return file != NULL;
}

GString *aj_objects_read(AjObjects *objects, const char *id)
{
    if (objects == NULL || !is_id(id))
        return NULL;
    for (guint i = 0; i < packs_of(objects)->len; i++) {
        g_autoptr(GString) packed = aj_pack_read(objects->packs->pdata[i], id);

        if (aj_object_has_id(packed, NULL, id))
            return g_steal_pointer(&packed);
    }

    g_autoptr(GBytes) file = map_loose(objects, id);
    g_autoptr(GString) loose = g_string_new(NULL);

    if (file != NULL &&
        aj_object_inflate(&(AjBytes){ g_bytes_get_data(file, NULL), g_bytes_get_size(file), FALSE },
                          loose) &&
        aj_object_has_id(loose, NULL, id))
        return g_steal_pointer(&loose);
    return aj_objects_read(objects->next, id);
}

GStrv aj_object_links(const GString *object)
{
    g_autoptr(GStrvBuilder) ids = g_strv_builder_new();
    const char *line = (const char *)aj_object_content(object).data;

    for (const char *key = aj_object_is(object, "tag ") ? "object " : "tree ";
         g_str_has_prefix(line, key); key = "parent ") {
        line += strlen(key);

        g_autofree char *id = g_ascii_strdown(line, (gssize)strcspn(line, "\n"));
        if (!is_id(id) || line[strlen(id)] != '\n')
            break;
        g_strv_builder_add(ids, id);
        line += strlen(id) + 1;
    }
    return g_strv_builder_end(ids);
}

GArray *aj_object_entries(const GString *tree, gsize hash_length)
{
    GArray *entries = g_array_new(FALSE, FALSE, sizeof(AjTreeEntry));
    AjBytes rest = aj_object_is(tree, "tree ") ? aj_object_content(tree) : (AjBytes){ 0 };

    while (rest.length > 0) {
        const char *text = (const char *)rest.data;
        char *end;
        AjTreeEntry entry = { .mode = g_ascii_strtoull(text, &end, 8) };

        aj_bytes_take(&rest, strlen(text) + 1);
        g_autofree char *id = aj_bytes_take_hex(&rest, hash_length);
        if (rest.failed || *end != ' ')
            break;
        entry.name = end + 1;
        g_strlcpy(entry.id, id, sizeof entry.id);
        g_array_append_val(entries, entry);
    }
    return entries;
}
