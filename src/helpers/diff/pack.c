#include "helpers/diff/pack.h"

#include <fcntl.h>
#define ZLIB_CONST
#include <zlib.h>

#include "common/fd.h"

enum {
    FANOUT = 8,
    IDS = FANOUT + 256 * 4,
    OFFSET_DELTA = 6,
    ID_DELTA = 7,
    MAX_CHAIN = 4096, /* git's own limit */
    /* Git makes no delta of a larger file, so such a one can be hashed without being held. */
    MAX_OBJECT_BYTES = (512 << 20) + 64,
    MAX_SIZE_BITS = 42,
    MAX_CACHED_BYTES = 96 << 20,
};

struct AjPack {
    GBytes *index;
    GBytes *data;
    GHashTable *bases; /* the objects that deltas were applied to, by offset */
    gsize cached_bytes;
};

GBytes *aj_object_file_map(int directory, const char *path)
{
    aj_autofd int fd = openat(directory, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    g_autoptr(GMappedFile) file = fd < 0 ? NULL : g_mapped_file_new_from_fd(fd, FALSE, NULL);

    return file == NULL ? NULL : g_mapped_file_get_bytes(file);
}

/* Takes one zlib stream from `input`, and appends its content to `output` or else to `sum`. */
static gboolean take_stream(AjBytes *input, GString *output, GChecksum *sum)
{
    z_stream stream = { .next_in = input->data };
    guint8 block[16384];
    int status = inflateInit(&stream);

    while (status == Z_OK && (output == NULL || output->len <= MAX_OBJECT_BYTES)) {
        stream.avail_in = MIN(input->length - stream.total_in, G_MAXUINT32);
        stream.next_out = block;
        stream.avail_out = sizeof block;
        status = inflate(&stream, Z_NO_FLUSH);
        if (output != NULL)
            g_string_append_len(output, (const char *)block, stream.next_out - block);
        else
            g_checksum_update(sum, block, stream.next_out - block);
    }
    aj_bytes_take(input, stream.total_in);
    inflateEnd(&stream);
    return status == Z_STREAM_END;
}

gboolean aj_object_inflate(AjBytes *input, GString *output)
{
    return take_stream(input, output, NULL);
}

gboolean aj_object_has_id(const GString *start, AjBytes *rest, const char *id)
{
    g_autoptr(GChecksum) sum =
        g_checksum_new(strlen(id) == 40 ? G_CHECKSUM_SHA1 : G_CHECKSUM_SHA256);

    if (start != NULL)
        g_checksum_update(sum, (const guchar *)start->str, (gssize)start->len);
    return (rest == NULL ? start != NULL : take_stream(rest, NULL, sum)) &&
           strcmp(g_checksum_get_string(sum), id) == 0;
}

AjBytes aj_object_content(const GString *object)
{
    AjBytes bytes = { (const guint8 *)object->str, object->len, FALSE };

    aj_bytes_take(&bytes, strlen(object->str) + 1);
    return bytes;
}

static void free_object(gpointer object)
{
    g_string_free(object, TRUE);
}

AjPack *aj_pack_new(GBytes *index, GBytes *data)
{
    AjPack pack = { g_bytes_ref(index), g_bytes_ref(data),
                    g_hash_table_new_full(NULL, NULL, NULL, free_object), 0 };

    return g_memdup2(&pack, sizeof pack);
}

AjPack *aj_pack_open(int directory, const char *index)
{
    g_autofree char *path = g_strdup_printf("%.*spack", (int)strlen(index) - 3, index);
    g_autoptr(GBytes) ids = aj_object_file_map(directory, index);
    g_autoptr(GBytes) data = aj_object_file_map(directory, path);

    return ids != NULL && data != NULL ? aj_pack_new(ids, data) : NULL;
}

void aj_pack_free(AjPack *pack)
{
    g_bytes_unref(pack->index);
    g_bytes_unref(pack->data);
    g_hash_table_unref(pack->bases);
    g_free(pack);
}

static AjBytes from(GBytes *file, gsize offset)
{
    AjBytes bytes = { g_bytes_get_data(file, NULL), g_bytes_get_size(file), FALSE };

    aj_bytes_take(&bytes, offset);
    return bytes;
}

static gsize number_at(GBytes *file, gsize offset)
{
    AjBytes bytes = from(file, offset);

    return aj_bytes_take_number(&bytes, 4);
}

static gsize count_objects(const AjPack *pack)
{
    return number_at(pack->index, IDS - 4);
}

static char *id_at(const AjPack *pack, gsize place, gsize hash_length)
{
    AjBytes bytes = from(pack->index, IDS + place * hash_length);

    return aj_bytes_take_hex(&bytes, hash_length);
}

/* Returns the object's place in the index, or -1. */
static gssize find(const AjPack *pack, const char *id)
{
    gsize first = (gsize)g_ascii_xdigit_value(id[0]) * 16 + g_ascii_xdigit_value(id[1]);
    gsize low = first == 0 ? 0 : number_at(pack->index, FANOUT + 4 * (first - 1));

    for (gsize high = number_at(pack->index, FANOUT + 4 * first); low < high;) {
        gsize middle = (low + high) / 2;
        g_autofree char *there = id_at(pack, middle, strlen(id) / 2);
        int order = strcmp(id, there);

        if (order == 0)
            return (gssize)middle;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return -1;
}

gboolean aj_pack_has(const AjPack *pack, const char *id)
{
    return find(pack, id) >= 0;
}

static gsize offset_at(const AjPack *pack, gsize place, gsize hash_length)
{
    gsize offsets = IDS + count_objects(pack) * (hash_length + 4);
    gsize offset = number_at(pack->index, offsets + 4 * place);
    gsize large = offsets + 4 * count_objects(pack) + 8 * (offset & G_MAXINT32);

    return offset <= G_MAXINT32
               ? offset
               : number_at(pack->index, large) << 32 | number_at(pack->index, large + 4);
}

/* Returns 0 if the pack has no such object. */
static gsize find_offset(const AjPack *pack, const char *id)
{
    gssize place = *id == '\0' ? -1 : find(pack, id);

    return place < 0 ? 0 : offset_at(pack, place, strlen(id) / 2);
}

/* A number in groups of seven bits, the lowest first. Git would read on where this one fails. */
static gsize take_size(AjBytes *bytes)
{
    gsize size = 0;

    for (gsize shift = 0, byte = 0x80; byte & 0x80; shift += 7) {
        byte = aj_bytes_take_number(bytes, shift < MAX_SIZE_BITS ? 1 : G_MAXSIZE);
        size |= (byte & 0x7f) << shift;
    }
    return size;
}

/* `present` has a bit for each of the number's bytes that is stored. */
static gsize take_sparse_number(AjBytes *bytes, guint present)
{
    gsize number = 0;

    for (guint shift = 0; present != 0; shift += 8, present >>= 1)
        if (present & 1)
            number |= (gsize)aj_bytes_take_number(bytes, 1) << shift;
    return number;
}

static GString *start_object(const char *type, gsize size)
{
    GString *object = g_string_new(NULL);

    g_string_printf(object, "%.*s %zu", (int)strcspn(type, " "), type, size);
    return g_string_append_c(object, '\0');
}

static GString *apply_delta(const GString *base, const GString *delta)
{
    AjBytes steps = { (const guint8 *)delta->str, delta->len, FALSE };
    gboolean fits = take_size(&steps) == aj_object_content(base).length;
    gsize left = take_size(&steps);
    g_autoptr(GString) object = start_object(base->str, left);
    const AjBytes source = aj_object_content(base);

    while (fits && steps.length > 0) {
        guint step = aj_bytes_take_number(&steps, 1);
        AjBytes piece = source;

        if (step & 0x80) {
            aj_bytes_take(&piece, take_sparse_number(&steps, step & 0xf));
            gsize length = take_sparse_number(&steps, step >> 4 & 7);
            piece = aj_bytes_take(&piece, length != 0 ? length : 0x10000);
        } else {
            piece = aj_bytes_take(&steps, step);
        }
        fits = step != 0 && !piece.failed && piece.length <= left && left <= MAX_OBJECT_BYTES;
        left -= piece.length;
        g_string_append_len(object, (const char *)piece.data, (gssize)piece.length);
    }
    return fits && !steps.failed && left == 0 ? g_steal_pointer(&object) : NULL;
}

static GString *read_at(AjPack *pack, gsize offset, gsize hash_length, guint depth);

/* The result is valid until the next read. */
static const GString *read_base(AjPack *pack, gsize offset, gsize hash_length, guint depth)
{
    GString *base = g_hash_table_lookup(pack->bases, GSIZE_TO_POINTER(offset));

    if (base != NULL || (base = read_at(pack, offset, hash_length, depth + 1)) == NULL)
        return base;
    pack->cached_bytes += base->allocated_len;
    if (pack->cached_bytes > MAX_CACHED_BYTES) {
        g_hash_table_remove_all(pack->bases);
        pack->cached_bytes = base->allocated_len;
    }
    g_hash_table_insert(pack->bases, GSIZE_TO_POINTER(offset), base);
    return base;
}

typedef struct {
    const char *type; /* NULL for a delta */
    gsize size;
    gsize base; /* the offset of a delta's base, or 0 */
    AjBytes stream;
} Entry;

static Entry entry_at(const AjPack *pack, gsize offset, gsize hash_length)
{
    static const char *const types[8] = { NULL, "commit", "tree", "blob", "tag" };
    AjBytes rest = from(pack->data, offset);

    /* The pack ends with its checksum. */
    rest = aj_bytes_take(&rest, offset == 0 ? G_MAXSIZE : rest.length - hash_length);

    guint first = aj_bytes_take_number(&rest, 1);
    guint type = first >> 4 & 7;
    gsize size = (first & 0xf) | (first & 0x80 ? take_size(&rest) << 4 : 0);
    g_autofree char *id = aj_bytes_take_hex(&rest, type == ID_DELTA ? hash_length : 0);
    gsize base =
        type == OFFSET_DELTA ? offset - aj_bytes_take_varint(&rest) : find_offset(pack, id);

    return (Entry){ types[type], size, base, rest };
}

static GString *read_at(AjPack *pack, gsize offset, gsize hash_length, guint depth)
{
    Entry entry = entry_at(pack, offset, hash_length);
    const GString *base = entry.base == 0 || depth == MAX_CHAIN
                              ? NULL
                              : read_base(pack, entry.base, hash_length, depth);

    if ((base == NULL && entry.type == NULL) || entry.size > MAX_OBJECT_BYTES)
        return NULL;

    g_autoptr(GString) data =
        base != NULL ? g_string_new(NULL) : start_object(entry.type, entry.size);
    gsize start = data->len;

    if (!aj_object_inflate(&entry.stream, data) || data->len - start != entry.size)
        return NULL;
    return base != NULL ? apply_delta(base, data) : g_steal_pointer(&data);
}

GString *aj_pack_read(AjPack *pack, const char *id)
{
    return read_at(pack, find_offset(pack, id), strlen(id) / 2, 0);
}

/* Git ignores a pack whose header or checksum does not go with its index. */
static gboolean matches_index(const AjPack *pack, gsize hash_length)
{
    AjBytes own = from(pack->data, g_bytes_get_size(pack->data) - hash_length);
    AjBytes noted = from(pack->index, g_bytes_get_size(pack->index) - 2 * hash_length);
    gsize count = count_objects(pack);
    AjBytes large_offsets = from(pack->index, IDS + count * (hash_length + 8) + 2 * hash_length);

    return number_at(pack->index, 0) == 0xff744f63 && number_at(pack->index, 4) == 2 &&
           number_at(pack->data, 0) == 0x5041434b && number_at(pack->data, 4) == 2 &&
           number_at(pack->data, 8) == count && !large_offsets.failed &&
           large_offsets.length <= 8 * (MAX(count, 1) - 1) && !own.failed && !noted.failed &&
           memcmp(own.data, noted.data, hash_length) == 0;
}

typedef struct {
    gsize offset;
    gsize place;
} Location;

static int compare_offsets(gconstpointer a, gconstpointer b)
{
    gsize first = ((const Location *)a)->offset;
    gsize second = ((const Location *)b)->offset;

    return (first > second) - (first < second);
}

static gboolean has_its_id(AjPack *pack, Location location, gsize hash_length)
{
    g_autofree char *id = id_at(pack, location.place, hash_length);
    Entry entry = entry_at(pack, location.offset, hash_length);
    g_autoptr(GString) start = entry.type != NULL ? start_object(entry.type, entry.size)
                                                  : read_at(pack, location.offset, hash_length, 0);

    return find(pack, id) == (gssize)location.place &&
           aj_object_has_id(start, entry.type != NULL ? &entry.stream : NULL, id);
}

gboolean aj_pack_is_sound(AjPack *pack, gsize hash_length)
{
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(Location));
    gboolean is_sound = matches_index(pack, hash_length);

    /* Through a count that is too high, git would find entries that are not checked here. */
    for (gsize at = FANOUT; at < IDS - 4; at += 4)
        is_sound = is_sound && number_at(pack->index, at) <= number_at(pack->index, at + 4);
    for (gsize i = 0; is_sound && i < count_objects(pack); i++) {
        Location location = { offset_at(pack, i, hash_length), i };

        is_sound = location.offset != 0;
        g_array_append_val(all, location);
    }
    /* In the pack's own order, a delta's base is nearly always still in the cache. */
    g_array_sort(all, compare_offsets);
    for (guint i = 0; is_sound && i < all->len; i++)
        is_sound = has_its_id(pack, g_array_index(all, Location, i), hash_length);
    return is_sound;
}
