#include "store/record.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/tree.h"

enum {
    MAX_BYTES = 1 << 30,
};

GString *aj_record_pack(GVariant *record)
{
    g_autoptr(GVariant) whole = g_variant_ref_sink(record);

    return g_string_new_len(g_variant_get_data(whole), (gssize)g_variant_get_size(whole));
}

GVariant *aj_record_unpack(const GString *data, const AjRecordVersion *versions, const char *path,
                           GError **error)
{
    g_autoptr(GBytes) bytes = g_bytes_new(data->str, data->len);
    g_autoptr(GVariant) record = NULL;
    guint32 found = 0;
    guint32 current = 1;

    while (versions[current - 1].upgrade != NULL)
        current++;

    /* The version is read first, since the type of the rest depends on it. */
    memcpy(&found, data->str, MIN(sizeof found, data->len));
    if (found >= 1 && found <= current)
        record = g_variant_ref_sink(
            g_variant_new_from_bytes(G_VARIANT_TYPE(versions[found - 1].type), bytes, FALSE));
    if (record == NULL || !g_variant_is_normal_form(record)) {
        aj_fail(error, "%s is damaged, or from a newer agentjail; upgrade, or remove it", path);
        return NULL;
    }

    for (; found < current; found++) {
        g_autoptr(GVariant) old = record;

        record = g_variant_take_ref(versions[found - 1].upgrade(old));
    }
    return g_steal_pointer(&record);
}

gboolean aj_record_save(const char *directory, const char *name, GVariant *record, GError **error)
{
    g_autoptr(GString) data = aj_record_pack(record);
    aj_autofd int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd >= 0 && aj_tree_write(fd, name, data) && fsync(fd) == 0)
        return TRUE;
    aj_fail_errno(error, "cannot write %s/%s", directory, name);
    aj_error_add_cure(error, "make room for it, and try again");
    return FALSE;
}

GVariant *aj_record_load(const char *directory, const char *name, const AjRecordVersion *versions,
                         GError **error)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    g_autoptr(GString) data = aj_tree_read(AT_FDCWD, path, MAX_BYTES);

    if (data != NULL)
        return aj_record_unpack(data, versions, path, error);
    aj_fail_errno(error, "cannot read %s", path);
    return NULL;
}

GVariant *aj_record_pack_paths(const GPtrArray *paths)
{
    return g_variant_new_bytestring_array((const char *const *)paths->pdata, paths->len);
}

void aj_record_unpack_paths(GVariant *taken, GPtrArray *paths)
{
    g_autoptr(GVariant) list = taken;
    g_autofree char **each = g_variant_dup_bytestring_array(list, NULL);

    for (gsize i = 0; each[i] != NULL; i++)
        g_ptr_array_add(paths, each[i]);
}
