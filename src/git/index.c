#include "git/index.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/tree.h"
#include "protocol/parse_client.h"

enum {
    LONGEST_HASH = 32,
    MAX_BYTES = 512 << 20,
    FIRST_BYTES = 64 << 10,
};

/* Takes `fd`, and reads the whole file. */
static GString *read_index(int fd)
{
    aj_autofd int held = fd;

    return held < 0 ? NULL : aj_fd_read_all(held, MAX_BYTES);
}

static const char *hash_argument(gsize hash_length)
{
    return hash_length == LONGEST_HASH ? "32" : "20";
}

char *aj_index_read_digest(int fd, gsize hash_length)
{
    g_autoptr(GString) index = read_index(fd);
    const char *const arguments[] = { hash_argument(hash_length), NULL };
    g_autofree char *digest =
        index == NULL ? NULL
                      : aj_parse_one(AJ_PARSE_INDEX_DIGEST, index->str, index->len, arguments);

    /* The digest is stored as a GVariant string, which must be UTF-8. */
    if (digest == NULL || g_str_is_ascii(digest))
        return g_steal_pointer(&digest);
    aj_parse_reject();
    return NULL;
}

GStrv aj_index_read_names(int fd, gsize hash_length)
{
    g_autoptr(GString) index = read_index(fd);
    const char *const arguments[] = { hash_argument(hash_length), NULL };

    return index == NULL ? NULL : aj_parse(AJ_PARSE_INDEX_NAMES, index->str, index->len, arguments);
}

GStrv aj_index_read_entries(int fd, int other_fd, gsize hash_length)
{
    g_autoptr(GString) index = read_index(fd);
    g_autoptr(GString) other = read_index(other_fd);
    g_autofree char *length = g_strdup_printf("%zu", index == NULL ? 0 : index->len);
    const char *const arguments[] = { hash_argument(hash_length), length, NULL };

    if (index != NULL && other != NULL)
        g_string_append_len(index, other->str, (gssize)other->len);

    g_auto(GStrv) entries =
        index == NULL ? NULL : aj_parse(AJ_PARSE_INDEX_ENTRIES, index->str, index->len, arguments);

    for (char **entry = entries; entry != NULL && *entry != NULL; entry++) {
        if (strlen(*entry) < strlen("100644  ") + 2 * hash_length) {
            aj_parse_reject();
            return NULL;
        }
    }
    return g_steal_pointer(&entries);
}

gboolean aj_index_is_safe(int fd, gsize hash_length)
{
    g_autoptr(GString) index = read_index(fd);
    const char *const arguments[] = { hash_argument(hash_length), NULL };
    g_autofree char *verdict =
        index == NULL ? NULL
                      : aj_parse_one(AJ_PARSE_INDEX_SAFETY, index->str, index->len, arguments);

    return verdict != NULL;
}

static void entry_free(gpointer data)
{
    AjIndexEntry *entry = data;

    if (entry == NULL)
        return;
    g_free(entry->name);
    g_free(entry->id);
    g_free(entry);
}

/* `fields` are a name, a mode, a size and an id. */
static AjIndexEntry *entry_new(char **fields)
{
    AjIndexEntry entry = { g_strdup(fields[0]), g_ascii_strtoull(fields[1], NULL, 10),
                           g_ascii_strtoull(fields[2], NULL, 10), g_strdup(fields[3]) };

    return g_memdup2(&entry, sizeof entry);
}

GPtrArray *aj_index_find_unchanged(int fd, gsize hash_length, const AjIndexQuery *queries,
                                   guint count)
{
    g_autoptr(GString) index = read_index(fd);
    g_auto(GStrv) arguments = g_new0(char *, count + 2);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    GPtrArray *entries = g_ptr_array_new_with_free_func(entry_free);

    arguments[0] = g_strdup(hash_argument(hash_length));
    for (guint i = 0; i < count; i++)
        arguments[i + 1] = g_strdup_printf("%" G_GINT64_FORMAT " %u %s", queries[i].modified,
                                           (guint32)queries[i].size, queries[i].name);

    g_auto(GStrv) found = index == NULL ? NULL
                                        : aj_parse(AJ_PARSE_INDEX_UNCHANGED, index->str, index->len,
                                                   (const char *const *)arguments);
    for (guint i = 0, length = found == NULL ? 0 : g_strv_length(found); i + 4 <= length; i += 4)
        g_hash_table_insert(by_name, found[i], &found[i]);
    for (guint i = 0; i < count; i++) {
        char **fields = g_hash_table_lookup(by_name, queries[i].name);

        g_ptr_array_add(entries, fields == NULL ? NULL : entry_new(fields));
    }
    return entries;
}

static void find_in(int directory, const char *file, const char *const *arguments,
                    GHashTable *entries)
{
    aj_autofd int fd = aj_tree_open_file(directory, file);
    g_autofree char *start = g_malloc(FIRST_BYTES);
    gssize length = pread(fd, start, FIRST_BYTES, 0);

    /* The names are sorted, so one with a leading dot is found without reading a large index. */
    g_auto(GStrv) found =
        length <= 0 ? NULL : aj_parse(AJ_PARSE_INDEX_FIND, start, length, arguments);
    g_autoptr(GString) whole =
        found == NULL && length == FIRST_BYTES ? read_index(aj_fd_steal(&fd)) : NULL;

    if (whole != NULL)
        found = aj_parse(AJ_PARSE_INDEX_FIND, whole->str, whole->len, arguments);
    if (found != NULL && g_strv_length(found) % 4 != 0) {
        aj_parse_reject();
        return;
    }
    for (char **fields = found; fields != NULL && *fields != NULL; fields += 4) {
        AjIndexEntry *entry = entry_new(fields);

        g_hash_table_replace(entries, entry->name, entry);
    }
}

/* Whether `file` is the shared part of a split index: the "link" extension holds its hash. */
static gboolean is_shared_part(int directory, const char *file, gsize hash_length)
{
    const char *digits = file + strlen("sharedindex.");
    guint8 hash[LONGEST_HASH];

    if (!g_str_has_prefix(file, "sharedindex.") || strlen(digits) != 2 * hash_length)
        return FALSE;
    for (gsize i = 0; i < hash_length; i++)
        hash[i] =
            g_ascii_xdigit_value(digits[2 * i]) * 16 + g_ascii_xdigit_value(digits[2 * i + 1]);

    g_autoptr(GString) index = aj_tree_read(directory, "index", 64 << 20);
    const char *found = index == NULL ? NULL : memmem(index->str, index->len, hash, hash_length);
    return found != NULL && found - index->str >= 8 && memcmp(found - 8, "link", 4) == 0;
}

GHashTable *aj_index_find(const char *git_directory, const char *const *paths)
{
    GHashTable *entries = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, entry_free);
    gsize hash_length = aj_repository_hash_length(git_directory);
    aj_autofd int directory = aj_tree_open(AT_FDCWD, git_directory, O_PATH);
    g_autoptr(GPtrArray) files = aj_tree_list(directory);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

    g_strv_builder_add(builder, hash_argument(hash_length));
    g_strv_builder_addv(builder, (const char **)paths);

    /* Backwards, so that the index overrides its shared part. */
    g_auto(GStrv) arguments = g_strv_builder_end(builder);
    for (guint i = files == NULL ? 0 : files->len; i > 0; i--) {
        const char *file = files->pdata[i - 1];

        if (strcmp(file, "index") == 0 || is_shared_part(directory, file, hash_length))
            find_in(directory, file, (const char *const *)arguments, entries);
    }
    return entries;
}

char *aj_git_blob_id(const char *content, gsize length, gsize hash_length)
{
    g_autoptr(GChecksum) sum =
        g_checksum_new(hash_length == LONGEST_HASH ? G_CHECKSUM_SHA256 : G_CHECKSUM_SHA1);
    g_autofree char *head = g_strdup_printf("blob %zu", length);

    g_checksum_update(sum, (const guchar *)head, (gssize)strlen(head) + 1);
    g_checksum_update(sum, (const guchar *)content, (gssize)length);
    return g_strdup(g_checksum_get_string(sum));
}
