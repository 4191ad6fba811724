#include "checkpoint/content.h"

#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"

enum {
    MAX_UNCUT_BYTES = 32 << 10,
    /* Files are read in aligned blocks of this size, and a block of zeros is saved as a hole. */
    BLOCK_BYTES = 64 << 10,
    PAGE_BYTES = 4096,
    LARGE_FILE_BYTES = 64 << 20,
};

typedef struct {
    gsize min;
    gsize max;
    int bits; /* past `min`, a cut comes about every 2^bits bytes */
} ChunkSizes;

static const ChunkSizes small_chunks = { 8 << 10, 64 << 10, 13 };
static const ChunkSizes large_chunks = { 384 << 10, 1 << 20, 17 };

typedef struct {
    AjPack *pack;
    const ChunkSizes *sizes;
    GArray *chunks;
    int fd; /* the source, or -1 if the chunks are too small for reflinks */
    gint64 offset;
} Chunker;

/* Takes one piece of a content. `data` is NULL for a hole. */
typedef gboolean (*Sink)(const char *data, gint64 length, gpointer target, GError **error);

static gboolean is_zero(const void *data, gsize length)
{
    const char *bytes = data;

    return length == 0 || (*bytes == 0 && memcmp(bytes, bytes + 1, length - 1) == 0);
}

gboolean aj_chunk_is_hole(const AjChunk *chunk)
{
    return is_zero(&chunk->id, sizeof chunk->id);
}

/* Returns the first chunk's length. It ends where a rolling "gear" hash has its top bits clear. */
static gsize find_cut(const ChunkSizes *sizes, const guint8 *data, gsize length)
{
    static guint64 gears[256];
    guint64 bound = G_MAXUINT64 >> sizes->bits;
    guint64 hash = G_MAXUINT64;
    gsize end = MIN(length, sizes->max);

    for (guint i = 0; gears[255] == 0; i++) {
        AjObjectId id;

        aj_object_hash(AJ_OBJECT_DATA, &(guint8){ i }, 1, &id);
        memcpy(&gears[i], &id, sizeof gears[i]);
    }
    for (gsize i = sizes->min; i < end; i++)
        if ((hash = hash * 2 + gears[data[i]]) <= bound)
            return i + 1;
    return end;
}

/* Returns how many bytes it has stored, or -1. Unless `is_last`, it leaves an unfinished chunk. */
static gssize put_chunks(Chunker *chunker, const char *data, gsize length, gboolean is_last,
                         GError **error)
{
    gsize done = 0;

    while (length - done >= (is_last ? 1 : chunker->sizes->max)) {
        gsize cut = find_cut(chunker->sizes, (const guint8 *)data + done, length - done);
        AjChunk chunk = { .length = (gint64)cut };

        if (!aj_pack_put_from(chunker->pack, data + done, cut, chunker->fd, chunker->offset,
                              &chunk.id, error))
            return -1;
        chunker->offset += chunk.length;
        g_array_append_val(chunker->chunks, chunk);
        done += cut;
    }
    return (gssize)done;
}

static gboolean drain(Chunker *chunker, GString *buffer, gboolean is_last, GError **error)
{
    gssize done = put_chunks(chunker, buffer->str, buffer->len, is_last, error);

    if (done > 0)
        g_string_erase(buffer, 0, done);
    return done >= 0;
}

static gboolean put_hole(Chunker *chunker, GString *buffer, gint64 length, GError **error)
{
    GArray *chunks = chunker->chunks;

    if (!drain(chunker, buffer, TRUE, error))
        return FALSE;
    if (chunks->len == 0 || !aj_chunk_is_hole(&g_array_index(chunks, AjChunk, chunks->len - 1)))
        g_array_append_vals(chunks, &(AjChunk){ 0 }, 1);
    g_array_index(chunks, AjChunk, chunks->len - 1).length += length;
    chunker->offset += length;
    return TRUE;
}

static gboolean put_list(const Chunker *chunker, AjObjectId *id, GError **error)
{
    return aj_pack_put(chunker->pack, AJ_OBJECT_CHUNKS, chunker->chunks->data,
                       chunker->chunks->len * sizeof(AjChunk), id, error);
}

gboolean aj_content_put(AjPack *pack, const void *data, gsize length, AjObjectId *id,
                        GError **error)
{
    if (length <= MAX_UNCUT_BYTES)
        return aj_pack_put(pack, AJ_OBJECT_DATA, data, length, id, error);

    g_autoptr(GArray) chunks = g_array_new(FALSE, FALSE, sizeof(AjChunk));
    Chunker chunker = { pack, &small_chunks, chunks, -1, 0 };
    return put_chunks(&chunker, data, length, TRUE, error) >= 0 && put_list(&chunker, id, error);
}

/* Returns the start of the next block that may hold data, or `size`. */
static gint64 skip_hole(int fd, gint64 offset, gint64 size)
{
    gint64 data = lseek(fd, offset, SEEK_DATA);

    if (data < 0)
        return errno == ENXIO ? size : offset;
    return CLAMP(data - data % BLOCK_BYTES, offset, size);
}

static gboolean put_large_file(AjPack *pack, int fd, AjEntry *file, AjReadProgress progress,
                               gpointer data, GError **error)
{
    g_autoptr(GArray) chunks = g_array_sized_new(FALSE, FALSE, sizeof(AjChunk), 16);
    g_autoptr(GString) buffer = g_string_new(NULL);
    Chunker chunker = { pack, file->size > LARGE_FILE_BYTES ? &large_chunks : &small_chunks, chunks,
                        fd, 0 };

    for (gint64 offset = 0; offset < file->size;) {
        gsize kept = buffer->len;
        gssize wanted = MIN(BLOCK_BYTES, file->size - offset);

        g_string_set_size(buffer, kept + wanted);
        gssize length = TEMP_FAILURE_RETRY(pread(fd, buffer->str + kept, wanted, offset));
        if (length < 0) {
            file->unsaved = AJ_UNSAVED_UNREADABLE;
            return TRUE;
        }
        if (length == 0)
            file->size = offset;

        gboolean is_hole = length > 0 && is_zero(buffer->str + kept, length);
        gint64 next = is_hole ? skip_hole(fd, offset + length, file->size) : offset + length;
        g_string_truncate(buffer, is_hole ? kept : kept + length);
        if (is_hole ? !put_hole(&chunker, buffer, next - offset, error)
                    : !drain(&chunker, buffer, FALSE, error))
            return FALSE;
        progress(is_hole ? 0 : length, data);
        offset = next;
    }
    return drain(&chunker, buffer, TRUE, error) && put_list(&chunker, &file->content, error);
}

gboolean aj_content_put_file(AjPack *pack, int fd, AjEntry *file, AjReadProgress progress,
                             gpointer data, GError **error)
{
    g_autofree char *bytes = file->size <= MAX_UNCUT_BYTES ? g_malloc(file->size + 1) : NULL;

    /* This also deals with a small file that has shrunk, or cannot be read. */
    if (bytes == NULL || !aj_fd_read_at(fd, bytes, file->size, 0))
        return put_large_file(pack, fd, file, progress, data, error);
    progress(file->size, data);
    return aj_pack_put(pack, AJ_OBJECT_DATA, bytes, file->size, &file->content, error);
}

static gboolean pour(AjPack *pack, const AjObjectId *id, Sink sink, gpointer target, GError **error)
{
    g_autoptr(GString) object = g_string_new(NULL);
    AjObjectKind kind;

    if (!aj_pack_get(pack, id, &kind, object, error))
        return FALSE;
    if (kind == AJ_OBJECT_DATA)
        return sink(object->str, (gint64)object->len, target, error);
    if (kind != AJ_OBJECT_CHUNKS || object->len % sizeof(AjChunk) != 0)
        return aj_pack_fail_damaged(pack, error);

    g_autoptr(GString) data = g_string_new(NULL);
    for (gsize at = 0; at < object->len; at += sizeof(AjChunk)) {
        AjChunk chunk;

        memcpy(&chunk, object->str + at, sizeof chunk);
        gboolean is_hole = aj_chunk_is_hole(&chunk);
        if (!is_hole && !aj_pack_get(pack, &chunk.id, &kind, data, error))
            return FALSE;
        if (is_hole ? chunk.length < 0 : chunk.length != (gint64)data->len)
            return aj_pack_fail_damaged(pack, error);
        if (!sink(is_hole ? NULL : data->str, chunk.length, target, error))
            return FALSE;
    }
    return TRUE;
}

typedef struct {
    GString *text;
    gsize limit;
} Text;

static gboolean append_to_text(const char *data, gint64 length, gpointer target, GError **error)
{
    Text *to = target;
    gsize kept = to->text->len;

    if ((gsize)length > to->limit - kept) {
        aj_error_set(error, EFBIG, "cannot read a saved file");
        return FALSE;
    }
    if (data != NULL)
        g_string_append_len(to->text, data, length);
    else
        memset(g_string_set_size(to->text, kept + length)->str + kept, 0, length);
    return TRUE;
}

GString *aj_content_read(AjPack *pack, const AjObjectId *id, gsize limit, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);

    return pour(pack, id, append_to_text, &(Text){ text, limit }, error) ? g_steal_pointer(&text)
                                                                         : NULL;
}

typedef struct {
    int fd;
    gint64 size;
} Output;

static gboolean fail_to_write(GError **error)
{
    aj_fail_errno(error, "cannot write a saved file");
    aj_error_add_cure(error, "make room for it, and try again");
    return FALSE;
}

/* Pages of zeros are not written, so that small holes stay holes too. */
static gboolean append_to_file(const char *data, gint64 length, gpointer target, GError **error)
{
    Output *to = target;

    for (gint64 at = 0, start = 0; data != NULL && at < length;) {
        gint64 next = MIN(length, at + PAGE_BYTES - (to->size + at) % PAGE_BYTES);
        gboolean is_hole = is_zero(data + at, next - at);

        if ((is_hole || next == length) &&
            !aj_fd_write_at(to->fd, data + start, (is_hole ? at : next) - start, to->size + start))
            return fail_to_write(error);
        start = is_hole ? next : start;
        at = next;
    }
    errno = EFBIG;
    return !__builtin_add_overflow(to->size, length, &to->size) || fail_to_write(error);
}

gboolean aj_content_write(AjPack *pack, const AjObjectId *id, int fd, GError **error)
{
    Output output = { fd, 0 };

    return pour(pack, id, append_to_file, &output, error) &&
           (ftruncate(fd, output.size) == 0 || fail_to_write(error));
}
