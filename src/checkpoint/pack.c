#include "checkpoint/pack.h"

#include <nettle/sha2.h>
#include <nettle/version.h>

#include "checkpoint/pack_recovery.h"
#include "common/error.h"
#include "common/fd.h"

/* What is sought, and where it is read to. */
typedef struct {
    AjPack *pack;
    const AjObjectId *id;
    AjObjectHeader header;
    const void *expected;
    gsize length;
    GString *data;
    gboolean is_damaged;
} Search;

AjPack *aj_pack_new(const char *directory)
{
    AjPack *pack = g_new0(AjPack, 1);

    pack->directory = g_strdup(directory);
    pack->fd = pack->index.fd = -1;
    pack->batch = g_string_new(NULL);
    pack->batch_ids = aj_object_set_new();
    return pack;
}

void aj_pack_free(AjPack *pack)
{
    g_clear_pointer(&pack->replaced, aj_pack_free);
    aj_fd_clear(&pack->fd);
    aj_fd_clear(&pack->index.fd);
    g_string_free(pack->batch, TRUE);
    g_hash_table_unref(pack->batch_ids);
    g_free(pack->directory);
    g_free(pack);
}

gboolean aj_pack_refresh(AjPack *pack, GError **error)
{
    aj_autofd int lock = aj_pack_lock(pack, FALSE, error);

    pack->epoch = pack->index.state.epoch;
    pack->own_end = 0;
    pack->lacks_reflinks = FALSE;
    return lock >= 0;
}

gboolean aj_pack_fail_damaged(const AjPack *pack, GError **error)
{
    return aj_fail(error,
                   "the checkpoints in %s are damaged, and this one is not whole; choose another "
                   "from agentjail checkpoints, or name only the paths that you need",
                   pack->directory);
}

void aj_object_hash(AjObjectKind kind, const void *data, gsize length, AjObjectId *id)
{
    struct sha256_ctx context;

    /* The kind is hashed too, so that a file cannot have the id of a list of chunks. */
    sha256_init(&context);
    sha256_update(&context, length, data);
    sha256_update(&context, 1, &(guint8){ kind });
#if NETTLE_VERSION_MAJOR >= 4
    sha256_digest(&context, id->bytes);
#else
    sha256_digest(&context, sizeof id->bytes, id->bytes);
#endif
}

static gboolean equal_ids(gconstpointer a, gconstpointer b)
{
    return memcmp(a, b, sizeof(AjObjectId)) == 0;
}

static guint hash_id(gconstpointer id)
{
    return aj_pack_object_key(id) >> 32;
}

GHashTable *aj_object_set_new(void)
{
    return g_hash_table_new_full(hash_id, equal_ids, g_free, NULL);
}

static gboolean read_header(const AjPack *pack, gint64 offset, AjObjectHeader *header)
{
    return aj_fd_read_at(pack->fd, header, sizeof *header, offset) &&
           header->marker == pack->index.state.marker && header->length <= AJ_MAX_OBJECT_BYTES;
}

static gboolean read_data(const AjPack *pack, gint64 offset, const AjObjectHeader *header,
                          GString *data)
{
    g_string_set_size(data, header->length);
    return aj_fd_read_at(pack->fd, data->str, data->len,
                         offset + (gint64)sizeof *header + header->padding);
}

gboolean aj_pack_read(AjPack *pack, gint64 offset, AjObjectHeader *header, GString *data)
{
    AjObjectId id;

    if (!read_header(pack, offset, header) || !read_data(pack, offset, header, data))
        return FALSE;
    aj_object_hash(header->kind, data->str, data->len, &id);
    return equal_ids(&id, &header->id);
}

static gboolean has_id(gint64 offset, gpointer data)
{
    Search *search = data;

    return read_header(search->pack, offset, &search->header) &&
           equal_ids(&search->header.id, search->id);
}

static gboolean has_expected_data(gint64 offset, gpointer data)
{
    Search *search = data;

    return has_id(offset, search) && search->header.length == search->length &&
           read_data(search->pack, offset, &search->header, search->data) &&
           memcmp(search->data->str, search->expected, search->length) == 0;
}

static gboolean is_whole(gint64 offset, gpointer data)
{
    Search *search = data;

    if (aj_pack_read(search->pack, offset, &search->header, search->data))
        return equal_ids(&search->header.id, search->id);
    search->is_damaged = TRUE;
    return FALSE;
}

static gint64 look_up(Search *search, AjPack *pack, gboolean (*accept)(gint64, gpointer))
{
    search->pack = pack;
    return aj_pack_index_find(&pack->index, aj_pack_object_key(search->id), accept, search);
}

gint64 aj_pack_find(AjPack *pack, const AjObjectId *id, AjObjectHeader *header)
{
    Search search = { .id = id };
    gint64 offset = look_up(&search, pack, has_id);

    *header = search.header;
    return offset;
}

gint64 aj_pack_find_checkpoint(AjPack *pack, guint number)
{
    guint64 key = aj_pack_checkpoint_key(number);
    gint64 offset = aj_pack_index_find(&pack->index, key, NULL, NULL);

    /* Another process may have grown the index. If not, it is damaged. */
    for (int attempt = 0; offset == 0 && attempt < 2 - pack->was_rebuilt; attempt++) {
        aj_autofd int lock = aj_pack_lock(pack, attempt == 1, NULL);

        pack->was_rebuilt |= attempt == 1;
        offset = lock < 0 ? 0 : aj_pack_index_find(&pack->index, key, NULL, NULL);
    }
    return offset;
}

gboolean aj_pack_has(AjPack *pack, const AjObjectId *id, const void *data, gsize length)
{
    g_autoptr(GString) stored = g_string_new(NULL);
    Search search = { .id = id, .expected = data, .length = length, .data = stored };

    return look_up(&search, pack, has_expected_data) != 0;
}

gboolean aj_pack_get(AjPack *pack, const AjObjectId *id, AjObjectKind *kind, GString *data,
                     GError **error)
{
    Search search = { .id = id, .data = data };
    gboolean found = look_up(&search, pack, is_whole) != 0;

    /* Another process may have grown the index, or trimmed the store. If not, it is damaged. */
    for (int attempt = 0; !found && attempt < 2; attempt++) {
        if (attempt == 1 && pack->was_rebuilt && !search.is_damaged)
            break;

        aj_autofd int lock = aj_pack_lock(pack, attempt == 1, error);
        if (lock < 0)
            return FALSE;
        pack->was_rebuilt |= attempt == 1;
        found = look_up(&search, pack, is_whole) != 0 ||
                (pack->replaced != NULL && look_up(&search, pack->replaced, is_whole) != 0);
    }
    *kind = search.header.kind;
    return found || aj_pack_fail_damaged(pack, error);
}
