#include "git/index.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/tree.h"
#include "protocol/parse_client.h"

enum {
    STAT_BYTES = 40,
    MODE_OFFSET = 24,
    LONGEST_HASH = 32,
    HAS_MORE_FLAGS = 0x40,
    MAX_BYTES = 512 << 20,
    FIRST_BYTES = 64 << 10,
};

gboolean aj_index_open(AjIndex *index, int fd, gsize hash_length)
{
    guint32 head[3];

    *index = (AjIndex){ .hash_length = hash_length, .name = g_string_new(NULL) };
    index->file = fd < 0 ? NULL : fdopen(fd, "r");
    if (index->file == NULL) {
        aj_fd_clear(&fd);
        return FALSE;
    }
    if (fread(head, sizeof head, 1, index->file) != 1 || memcmp(head, "DIRC", 4) != 0)
        return FALSE;
    index->version = GUINT32_FROM_BE(head[1]);
    index->left = GUINT32_FROM_BE(head[2]);
    return TRUE;
}

void aj_index_clear(AjIndex *index)
{
    if (index->file != NULL)
        fclose(index->file);
    if (index->name != NULL)
        g_string_free(index->name, TRUE);
}

/* In version 4 a name says how much of the end of the one before it to drop. */
static gsize read_dropped_length(FILE *index)
{
    int byte = getc(index);
    gsize length = byte & 0x7f;

    for (int i = 0; i < 4 && (byte & 0x80); i++) {
        byte = getc(index);
        length = (length + 1) << 7 | (byte & 0x7f);
    }
    return length;
}

gboolean aj_index_next(AjIndex *index)
{
    guint8 fixed[STAT_BYTES + LONGEST_HASH + 4] = { 0 };
    gsize length = STAT_BYTES + index->hash_length + 2;
    GString *name = index->name;
    int byte;

    if (index->left == 0 || fread_unlocked(fixed, length, 1, index->file) != 1)
        return FALSE;
    if (fixed[length - 2] & HAS_MORE_FLAGS)
        length += fread_unlocked(fixed + length, 1, 2, index->file);
    memcpy(index->identity, fixed + MODE_OFFSET, 4);
    memcpy(index->identity + 4, fixed + STAT_BYTES, sizeof index->identity - 4);

    gsize dropped = index->version == 4 ? read_dropped_length(index->file) : name->len;
    g_string_truncate(name, name->len - MIN(dropped, name->len));
    while ((byte = getc_unlocked(index->file)) > 0 && name->len < PATH_MAX)
        g_string_append_c(name, (char)byte);

    for (length += name->len + 1; index->version < 4 && length % 8 != 0; length++)
        getc_unlocked(index->file);
    index->left -= byte == 0;
    return byte == 0;
}

/* An extension in capitals is optional, and changes nothing of what is staged. */
static gboolean digest_extensions(AjIndex *index, GChecksum *digest)
{
    guint8 block[4096];
    guint32 head[2];
    struct stat status;

    if (fstat(fileno(index->file), &status) < 0)
        return FALSE;
    while (ftell(index->file) + (long)index->hash_length < status.st_size) {
        if (fread(head, sizeof head, 1, index->file) != 1)
            return FALSE;

        gsize left = GUINT32_FROM_BE(head[1]);
        if (g_ascii_isupper(*(const char *)head) && fseek(index->file, (long)left, SEEK_CUR) == 0)
            continue;
        for (gsize step; (step = MIN(left, sizeof block)) > 0; left -= step) {
            if (fread(block, step, 1, index->file) != 1)
                return FALSE;
            g_checksum_update(digest, block, (gssize)step);
        }
    }
    return TRUE;
}

char *aj_index_digest(AjIndex *index)
{
    g_autoptr(GChecksum) digest = g_checksum_new(G_CHECKSUM_SHA512);

    while (aj_index_next(index)) {
        g_checksum_update(digest, index->identity, sizeof index->identity);
        g_checksum_update(digest, (const guint8 *)index->name->str, (gssize)index->name->len + 1);
    }
    return index->left == 0 && digest_extensions(index, digest)
               ? g_strndup(g_checksum_get_string(digest), 32)
               : NULL;
}

/* Takes `fd`, and reads the whole file. */
static GString *read_index(int fd)
{
    aj_autofd int held = fd;

    return held < 0 ? NULL : aj_fd_read_all(held, MAX_BYTES);
}

static const char *spell(gsize hash_length)
{
    return hash_length == LONGEST_HASH ? "32" : "20";
}

char *aj_index_read_digest(int fd, gsize hash_length)
{
    g_autoptr(GString) index = read_index(fd);
    const char *const arguments[] = { spell(hash_length), NULL };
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
    const char *const arguments[] = { spell(hash_length), NULL };

    return index == NULL ? NULL : aj_parse(AJ_PARSE_INDEX_NAMES, index->str, index->len, arguments);
}

static gboolean lists(int directory, const char *file, gsize hash_length, const char *path)
{
    const char *const arguments[] = { spell(hash_length), path, NULL };
    aj_autofd int fd = aj_tree_open_file(directory, file);
    g_autofree char *start = g_malloc(FIRST_BYTES);
    gssize length = pread(fd, start, FIRST_BYTES, 0);

    /* The names are sorted, so one with a leading dot is found without reading a large index. */
    g_autofree char *found =
        length <= 0 ? NULL : aj_parse_one(AJ_PARSE_INDEX_SEEK, start, length, arguments);
    g_autoptr(GString) whole =
        found == NULL && length == FIRST_BYTES ? read_index(aj_fd_steal(&fd)) : NULL;

    if (whole != NULL)
        found = aj_parse_one(AJ_PARSE_INDEX_SEEK, whole->str, whole->len, arguments);
    return g_strcmp0(found, path) == 0;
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

gboolean aj_repository_tracks(const AjRepository *repository, const char *path)
{
    if (repository->git_directory == NULL)
        return FALSE;

    gsize hash_length = aj_repository_hash_length(repository->git_directory);
    aj_autofd int directory = aj_tree_open(AT_FDCWD, repository->git_directory, O_PATH);
    g_autoptr(GPtrArray) files = aj_tree_list(directory);

    for (guint i = 0; files != NULL && i < files->len; i++) {
        const char *file = files->pdata[i];

        if ((strcmp(file, "index") == 0 || is_shared_part(directory, file, hash_length)) &&
            lists(directory, file, hash_length, path))
            return TRUE;
    }
    return FALSE;
}
