/* One of git's packs. The input is the hash length, the index with its length, and the pack. */
#include "fuzz.h"
#include "helpers/diff/objects.h"

enum {
    IDS = 8 + 256 * 4,
    MAX_READS = 16,
};

/* An exact allocation, so that ASan sees a read past its end. */
static GBytes *copy_of(AjBytes bytes)
{
    return g_bytes_new(bytes.data, bytes.length);
}

void fuzz(AjBytes input)
{
    gsize hash_length = aj_bytes_take_number(&input, 1) == 32 ? 32 : 20;
    AjBytes ids = aj_bytes_take_counted(&input, 2);

    if (ids.length == 0 || input.length == 0)
        return;

    g_autoptr(GBytes) index = copy_of(ids);
    g_autoptr(GBytes) data = copy_of(input);
    g_autoptr(AjPack) pack = aj_pack_new(index, data);
    gboolean is_sound = aj_pack_is_sound(pack, hash_length);

    aj_bytes_take(&ids, IDS);
    for (int i = 0; i < MAX_READS && ids.length >= hash_length; i++) {
        g_autofree char *id = aj_bytes_take_hex(&ids, hash_length);
        g_autoptr(GString) object = aj_pack_read(pack, id);

        require(!is_sound || !aj_pack_has(pack, id) || aj_object_has_id(object, NULL, id));
        if (object != NULL)
            g_strfreev(aj_object_links(object));
        g_array_unref(aj_object_entries(object, hash_length));
    }
}
