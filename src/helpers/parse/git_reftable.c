/* Reads the refs in one reftable: see reftable.txt in git's technical documentation. */
#include <limits.h>

#include "common/bytes.h"
#include "helpers/parse/parsers.h"

enum {
    DELETION,
    ONE_ID,
    TWO_IDS,
    SYMBOLIC,
};

static char *take_text(AjBytes *bytes, gsize length)
{
    AjBytes text = aj_bytes_take(bytes, length);

    return g_strndup((const char *)text.data, text.length);
}

/* A name is stored as the number of bytes that it shares with the one before, and the rest. */
static gboolean read_records(AjBytes records, gsize hash_length, GStrvBuilder *refs)
{
    g_autoptr(GString) name = g_string_new(NULL);

    while (records.length > 0) {
        gsize shared = aj_bytes_take_varint(&records);
        gsize length_and_type = aj_bytes_take_varint(&records);
        gsize type = length_and_type & 7;
        g_autofree char *rest = take_text(&records, length_and_type >> 3);

        aj_bytes_take_varint(&records); /* the number of the update */
        g_autofree char *value =
            type == SYMBOLIC ? take_text(&records, aj_bytes_take_varint(&records))
                             : aj_bytes_take_hex(&records, type == DELETION ? 0 : hash_length);
        aj_bytes_take(&records, type == TWO_IDS ? hash_length : 0);
        if (shared > name->len || name->len > PATH_MAX || type > SYMBOLIC)
            return FALSE;
        g_string_append(g_string_truncate(name, shared), rest);
        g_strv_builder_add_many(refs, name->str, value, NULL);
    }
    return !records.failed;
}

GStrv aj_parse_reftable(const GString *input, char **arguments)
{
    g_autoptr(GStrvBuilder) refs = g_strv_builder_new();
    AjBytes rest = { (const guint8 *)input->str, input->len, FALSE };
    const guint8 *start = rest.data; /* the first block counts the file's header as its own */
    gboolean is_sound = aj_bytes_is_text(aj_bytes_take(&rest, 4), "REFT");
    guint32 version = aj_bytes_take_number(&rest, 1);
    gsize block_size = aj_bytes_take_number(&rest, 3);

    (void)arguments;
    aj_bytes_take(&rest, 16);
    gsize hash_length = version == 2 && aj_bytes_is_text(aj_bytes_take(&rest, 4), "s256") ? 32 : 20;

    /* The blocks of refs come first. Each ends with a table of offsets, and its length. */
    while (is_sound && aj_bytes_take_number(&rest, 1) == 'r') {
        gsize length = aj_bytes_take_number(&rest, 3);
        AjBytes block = aj_bytes_take(&rest, length - (rest.data - start));
        AjBytes end = block;

        aj_bytes_take(&end, block.length - 2);
        gsize table = 2 + 3 * (gsize)aj_bytes_take_number(&end, 2);
        is_sound = read_records(aj_bytes_take(&block, block.length - table), hash_length, refs);
        if (rest.length > 0 && *rest.data == 0)
            aj_bytes_take(&rest, block_size - length);
        start = rest.data;
    }
    return is_sound && !rest.failed ? g_strv_builder_end(refs) : NULL;
}
