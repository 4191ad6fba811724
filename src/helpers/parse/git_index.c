/* Reads git's index: see gitformat-index(5). */
#include <limits.h>
#include <stdlib.h>

#include "common/bytes.h"
#include "helpers/parse/parsers.h"

enum {
    STAT_BYTES = 40,
    MTIME_OFFSET = 8,
    MODE_OFFSET = 24,
    SIZE_OFFSET = 36,
    LONGEST_HASH = 32,
    HAS_MORE_FLAGS = 0x4000,
    NAME_LENGTH = 0xfff,
    INTENT_TO_ADD = 0x2000, /* among the further flags */
    SKIPS_WORKTREE = 0x40,  /* in the first byte of the further flags */
    DIGEST_DIGITS = 32,
    LONGEST_ENTRY = PATH_MAX + 128,
};

typedef struct {
    AjBytes rest;
    gsize hash_length;
    guint32 version;
    guint32 entries_left;
    /* These describe the entry that was read last. `identity` is its mode, object id and flags. */
    char name[PATH_MAX + 1];
    guint8 identity[4 + LONGEST_HASH + 4];
    guint32 size;
    gsize shared;          /* how much of the name is that of the entry before */
    gboolean is_irregular; /* git would read another name, here or in an earlier entry */
    gint64 modified;       /* in nanoseconds */
} Index;

static gboolean read_header(Index *index, const GString *input, const char *hash_length)
{
    *index = (Index){ .rest = { (const guint8 *)input->str, input->len, FALSE },
                      .hash_length = MIN(strtoul(hash_length, NULL, 10), LONGEST_HASH) };
    aj_bytes_take(&index->rest, strlen("DIRC"));
    index->version = aj_bytes_take_number(&index->rest, 4);
    index->entries_left = aj_bytes_take_number(&index->rest, 4);
    return !index->rest.failed && g_str_has_prefix(input->str, "DIRC");
}

static gboolean read_entry(Index *index)
{
    AjBytes *rest = &index->rest;
    const guint8 *start = rest->data;

    if (index->entries_left == 0)
        return FALSE;
    aj_bytes_take(rest, STAT_BYTES + index->hash_length);

    guint32 flags = aj_bytes_take_number(rest, 2);
    if (flags & HAS_MORE_FLAGS)
        aj_bytes_take(rest, 2);
    if (rest->failed)
        return FALSE;
    memset(index->identity, 0, sizeof index->identity);
    memcpy(index->identity, start + MODE_OFFSET, 4);
    memcpy(index->identity + 4, start + STAT_BYTES, rest->data - start - STAT_BYTES);

    AjBytes time = { start + MTIME_OFFSET, 8, FALSE };
    index->modified = aj_bytes_take_number(&time, 4) * G_GINT64_CONSTANT(1000000000);
    index->modified += aj_bytes_take_number(&time, 4);
    index->size = aj_bytes_take_number(&(AjBytes){ start + SIZE_OFFSET, 4, FALSE }, 4);

    /* In version 4, a name starts with the number of bytes to drop from the previous one's end. */
    gsize previous = strlen(index->name);
    gsize dropped = index->version == 4 ? aj_bytes_take_varint(rest) : previous;
    gsize kept = previous - MIN(dropped, previous);
    AjBytes added = aj_bytes_take(rest, strnlen((const char *)rest->data, rest->length) + 1);

    if (added.failed || kept + added.length > sizeof index->name)
        return FALSE;
    memcpy(index->name + kept, added.data, added.length);
    index->shared = kept;
    index->is_irregular |=
        dropped > previous || (flags & NAME_LENGTH) != MIN(kept + added.length - 1, NAME_LENGTH);
    if (index->version < 4)
        aj_bytes_take(rest, (8 - (rest->data - start) % 8) % 8);
    index->entries_left--;
    return TRUE;
}

GStrv aj_parse_index_names(const GString *input, char **arguments)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    Index index;

    if (!read_header(&index, input, arguments[0]))
        return NULL;
    while (read_entry(&index))
        g_strv_builder_add(names, index.name);
    return g_strv_builder_end(names);
}

GStrv aj_parse_index_entries(const GString *input, char **arguments)
{
    g_autoptr(GStrvBuilder) entries = g_strv_builder_new();
    gsize length = arguments[1] == NULL ? 0 : MIN(strtoull(arguments[1], NULL, 10), input->len);
    Index index;
    Index other;

    if (!read_header(&index, &(GString){ input->str, length, 0 }, arguments[0]))
        return NULL;

    gboolean has_other =
        read_header(&other, &(GString){ input->str + length, input->len - length, 0 },
                    arguments[0]) &&
        read_entry(&other);
    while (read_entry(&index)) {
        while (has_other && strcmp(other.name, index.name) < 0)
            has_other = read_entry(&other);
        if (has_other && strcmp(other.name, index.name) == 0 &&
            memcmp(other.identity, index.identity, sizeof index.identity) == 0) {
            has_other = read_entry(&other);
            continue;
        }

        AjBytes identity = { index.identity, sizeof index.identity, FALSE };
        guint mode = aj_bytes_take_number(&identity, 4) & G_MAXUINT16;
        g_autofree char *id = aj_bytes_take_hex(&identity, index.hash_length);
        g_autofree char *entry = g_strdup_printf("%06o %s %s", mode, id, index.name);

        /* `git add -N` stages no content. */
        if (!(aj_bytes_take_number(&identity, 4) & INTENT_TO_ADD))
            g_strv_builder_add(entries, entry);
    }
    return g_strv_builder_end(entries);
}

/* The mode is 0 for an entry that a sparse checkout leaves out. */
static void add_entry(GStrvBuilder *answer, const Index *index)
{
    gboolean is_skipped = index->identity[4 + index->hash_length + 2] & SKIPS_WORKTREE;
    guint32 mode = aj_bytes_take_number(&(AjBytes){ index->identity, 4, FALSE }, 4);
    g_autofree char *mode_text = g_strdup_printf("%u", is_skipped ? 0 : mode);
    g_autofree char *size_text = g_strdup_printf("%u", index->size);
    g_autofree char *id = aj_bytes_take_hex(
        &(AjBytes){ index->identity + 4, index->hash_length, FALSE }, index->hash_length);

    g_strv_builder_add_many(answer, index->name, mode_text, size_text, id, NULL);
}

/* The names are sorted, so the start of a large index may be enough for an answer. */
GStrv aj_parse_index_find(const GString *input, char **arguments)
{
    g_autoptr(GStrvBuilder) answer = g_strv_builder_new();
    gboolean may_follow = TRUE;
    Index index;

    if (!read_header(&index, input, arguments[0]))
        return NULL;
    while (may_follow && read_entry(&index)) {
        may_follow = FALSE;
        for (char **path = arguments + 1; *path != NULL; path++) {
            gsize length = strlen(*path);
            int order = strncmp(index.name, *path, length);
            guint8 next = order == 0 && length > 0 ? index.name[length] : '/';

            may_follow |= order < 0 || (order == 0 && next <= '/');
            /* A split index has entries without a name. */
            if (order == 0 && *index.name != '\0' && (next == '\0' || next == '/'))
                add_entry(answer, &index);
        }
    }
    return may_follow && index.entries_left > 0 ? NULL : g_strv_builder_end(answer);
}

GStrv aj_parse_index_unchanged(const GString *input, char **arguments)
{
    g_autoptr(GStrvBuilder) answer = g_strv_builder_new();
    g_autoptr(GHashTable) wanted = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GString) key = g_string_new(NULL);
    Index index;

    if (!read_header(&index, input, arguments[0]))
        return NULL;
    for (char **file = arguments + 1; *file != NULL; file++)
        g_hash_table_add(wanted, *file);
    while (read_entry(&index)) {
        g_string_printf(key, "%" G_GINT64_FORMAT " %u %s", index.modified, index.size, index.name);
        if (g_hash_table_contains(wanted, key->str))
            add_entry(answer, &index);
    }
    return g_strv_builder_end(answer);
}

GStrv aj_parse_index_digest(const GString *input, char **arguments)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA512);
    Index index;

    if (!read_header(&index, input, arguments[0]))
        return NULL;
    while (read_entry(&index)) {
        g_checksum_update(sum, index.identity, sizeof index.identity);
        g_checksum_update(sum, (const guint8 *)index.name, (gssize)strlen(index.name) + 1);
    }
    if (index.entries_left > 0)
        return NULL;

    while (index.rest.length > index.hash_length) {
        AjBytes signature = aj_bytes_take(&index.rest, 4);
        AjBytes extension = aj_bytes_take_counted(&index.rest, 4);

        if (extension.failed)
            return NULL;
        /* An extension whose name starts with a capital is a cache, and stages nothing. */
        if (!g_ascii_isupper(*signature.data))
            g_checksum_update(sum, extension.data, (gssize)extension.length);
    }

    g_autofree char *digest = g_strndup(g_checksum_get_string(sum), DIGEST_DIGITS);
    return AJ_ANSWER(digest);
}

static gboolean stays_in_checkout(const char *name)
{
    g_autofree char *enclosed = g_strconcat("/", name, "/", NULL);

    return *name != '/' && strstr(enclosed, "/../") == NULL &&
           strcasestr(enclosed, "/.git/") == NULL;
}

/*
 * Git's threads read the entries in blocks, from the offsets in the IEOT extension. They find that
 * through the EOIE extension, near the end of the file. `starts` has each entry's offset, or 0.
 */
static gboolean has_true_offsets(Index *index, const GString *input, const GArray *starts)
{
    gsize end_of_entries = (const char *)index->rest.data - input->str;

    for (gsize size = 24; size <= 4 + LONGEST_HASH; size += LONGEST_HASH - 20) {
        AjBytes last = { (const guint8 *)input->str, input->len, FALSE };

        aj_bytes_take(&last, input->len - index->hash_length - size - 8);
        if (aj_bytes_is_text(aj_bytes_take(&last, 4), "EOIE") &&
            aj_bytes_take_number(&last, 4) == size &&
            aj_bytes_take_number(&last, 4) != end_of_entries)
            return FALSE;
    }
    while (index->rest.length > index->hash_length) {
        gboolean is_table = aj_bytes_is_text(aj_bytes_take(&index->rest, 4), "IEOT");
        AjBytes table = aj_bytes_take_counted(&index->rest, 4);
        gsize place = 0;

        for (aj_bytes_take(&table, 4); is_table && table.length > 0;
             place += aj_bytes_take_number(&table, 4))
            if (place >= starts->len || g_array_index(starts, gsize, place) == 0 ||
                aj_bytes_take_number(&table, 4) != g_array_index(starts, gsize, place))
                return FALSE;
        if (place > starts->len)
            return FALSE;
    }
    return !index->rest.failed;
}

GStrv aj_parse_index_safety(const GString *input, char **arguments)
{
    g_autoptr(GArray) starts = g_array_new(FALSE, FALSE, sizeof(gsize));
    Index index;

    /* Git refuses such a file. */
    if (!read_header(&index, input, arguments[0]))
        return AJ_ANSWER("safe");
    while (index.entries_left > 0) {
        gsize start = (const char *)index.rest.data - input->str;

        if (!read_entry(&index) || index.is_irregular || !stays_in_checkout(index.name))
            return NULL;
        g_array_append_vals(starts, &(gsize){ index.shared == 0 ? start : 0 }, 1);
    }
    return has_true_offsets(&index, input, starts) ? AJ_ANSWER("safe") : NULL;
}

/* A position is the version, the number of entries left, and the previous name. */
static gboolean resume(Index *index, const GString *input, char **arguments)
{
    char *rest = arguments[2];

    if (read_header(index, input, arguments[0]) && *rest == '\0')
        return TRUE;
    index->rest = (AjBytes){ (const guint8 *)input->str, input->len, FALSE };
    index->version = strtoul(rest, &rest, 10);
    index->entries_left = strtoul(rest, &rest, 10);
    g_strlcpy(index->name, rest + (*rest == ' '), sizeof index->name);
    return *rest == ' ';
}

GStrv aj_parse_index_directories(const GString *input, char **arguments)
{
    g_autoptr(GPtrArray) answer = g_ptr_array_new_null_terminated(2, g_free, TRUE);
    gboolean is_last = input->len < AJ_PARSE_INDEX_WINDOW;
    const char *latest = "";
    Index index;

    if (!resume(&index, input, arguments))
        return NULL;
    while (index.entries_left > 0 && (is_last || index.rest.length >= LONGEST_ENTRY)) {
        if (!read_entry(&index))
            return NULL;

        const char *slash = strrchr(index.name, '/');
        gsize length = slash == NULL ? 0 : slash - index.name;
        if (strcmp(index.name, arguments[1]) == 0)
            g_ptr_array_add(answer, g_strdup(index.name));
        if (length > 0 && (strncmp(latest, index.name, length) != 0 || latest[length] != '\0')) {
            g_ptr_array_add(answer, g_strndup(index.name, length));
            latest = answer->pdata[answer->len - 1];
        }
    }
    g_ptr_array_insert(answer, 0, g_strdup_printf("%zu", input->len - index.rest.length));
    g_ptr_array_insert(answer, 1,
                       index.entries_left == 0 ? g_strdup("")
                                               : g_strdup_printf("%u %u %s", index.version,
                                                                 index.entries_left, index.name));
    return (GStrv)g_ptr_array_free(g_steal_pointer(&answer), FALSE);
}
