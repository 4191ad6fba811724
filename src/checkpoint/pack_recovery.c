#include "checkpoint/pack_recovery.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/random.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/tree.h"

#define MAGIC "ajcp"

enum {
    VERSION = 1,
};

typedef struct {
    guint32 version;
    char magic[4];
    guint64 marker;
} FileHeader;

/* GLib's generator would repeat itself in a forked process. */
static guint64 random_number(void)
{
    guint64 number;

    if (TEMP_FAILURE_RETRY(getrandom(&number, sizeof number, 0)) != sizeof number)
        number = g_get_real_time() * getpid();
    return number;
}

/* If it cannot be read, each process counts as a boot of its own. */
static const char *boot_id(void)
{
    static char id[sizeof((AjPackState *)NULL)->boot];

    if (*id == '\0') {
        aj_autofd int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);

        if (fd < 0 || read(fd, id, sizeof id - 1) <= 0)
            g_snprintf(id, sizeof id, "%" G_GUINT64_FORMAT, random_number());
    }
    return id;
}

gboolean aj_pack_fail_to_write(const AjPack *pack, GError **error)
{
    gboolean is_full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;

    aj_fail_errno(error, "cannot write to %s", pack->directory);
    aj_error_add_cure(error, "%s, or point XDG_DATA_HOME elsewhere",
                      is_full ? "make room on that disk" : "mend that");
    return FALSE;
}

gboolean aj_pack_note_record(AjPack *pack, const AjObjectHeader *header)
{
    AjPackState *state = &pack->index.state;
    gboolean is_checkpoint = header->kind == AJ_OBJECT_CHECKPOINT;
    guint64 key = is_checkpoint ? aj_pack_checkpoint_key(state->checkpoints)
                                : aj_pack_object_key(&header->id);

    if (!aj_pack_index_add(&pack->index, key, state->end))
        return FALSE;
    state->checkpoints += is_checkpoint;
    state->end += (gint64)sizeof *header + header->padding + header->length;
    return TRUE;
}

gboolean aj_pack_save_state(AjPack *pack)
{
    struct stat status;

    if (fstat(pack->fd, &status) < 0)
        return FALSE;
    pack->index.state.modified = aj_nanoseconds(&status.st_mtim);
    memcpy(pack->index.state.boot, boot_id(), sizeof pack->index.state.boot);
    return aj_pack_index_save(&pack->index);
}

/* Returns where the marker next occurs, or `size`. */
static gint64 find_marker(const AjPack *pack, gint64 from, gint64 size)
{
    const guint64 *marker = &pack->index.state.marker;
    char block[16384];

    for (; from < size; from += (gint64)(sizeof block - sizeof *marker)) {
        gssize length = pread(pack->fd, block, sizeof block, from);
        const char *found = length <= 0 ? NULL : memmem(block, length, marker, sizeof *marker);

        if (found != NULL)
            return from + (found - block);
    }
    return size;
}

/* Checks and indexes the records after the state's end, and skips those that are damaged. */
static gboolean replay(AjPack *pack, gint64 size, gboolean may_have_lost)
{
    AjPackState *state = &pack->index.state;
    g_autoptr(GString) data = g_string_new(NULL);
    gboolean has_skipped = FALSE;
    AjObjectHeader header;

    while (state->end < size) {
        if (!aj_pack_read(pack, state->end, &header, data)) {
            state->end = find_marker(pack, state->end + 1, size);
            has_skipped = TRUE;
            continue;
        }
        may_have_lost |= has_skipped;
        if (!aj_pack_note_record(pack, &header))
            return FALSE;
    }
    /* The next checkpoint then reads every file, and stores again whatever is missing. */
    if (may_have_lost) {
        state->trusted_from = size;
        state->epoch = random_number();
    }
    return aj_pack_save_state(pack);
}

static gboolean recover(AjPack *pack, const struct stat *status, gboolean rebuild, GError **error)
{
    AjPackState *state = &pack->index.state;
    FileHeader header = { 0 };
    gboolean has_header = aj_fd_read_at(pack->fd, &header, sizeof header, 0) &&
                          memcmp(header.magic, MAGIC, sizeof header.magic) == 0;
    gboolean has_state = aj_pack_index_load(&pack->index);

    if (has_header && header.version != VERSION)
        return aj_fail(error, "%s is damaged, or from a newer agentjail; upgrade, or remove it",
                       pack->directory);
    if (!has_header) {
        header = (FileHeader){ VERSION, MAGIC, has_state ? state->marker : random_number() };
        if (!aj_fd_write_at(pack->fd, &header, sizeof header, 0))
            return aj_pack_fail_to_write(pack, error);
    }

    gint64 size = MAX(status->st_size, (gint64)sizeof header);
    rebuild |= !has_header || !has_state || state->marker != header.marker || size < state->end ||
               (size == state->end && state->modified != aj_nanoseconds(&status->st_mtim));
    if (rebuild) {
        *state = (AjPackState){ .marker = header.marker, .synced_end = sizeof header };
        if (ftruncate(pack->index.fd, 0) < 0)
            return aj_pack_fail_to_write(pack, error);
    }
    if (memcmp(state->boot, boot_id(), sizeof state->boot) != 0) {
        state->end = state->synced_end;
        state->checkpoints = state->synced_checkpoints;
    }
    return (state->end == size && !rebuild) || replay(pack, size, rebuild) ||
           aj_pack_fail_to_write(pack, error);
}

static gboolean is_linked(int fd, struct stat *status)
{
    return fd >= 0 && fstat(fd, status) == 0 && status->st_nlink > 0;
}

static gboolean open_files(AjPack *pack, int directory, struct stat *status)
{
    const int flags = O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC;

    if (is_linked(pack->index.fd, status) && is_linked(pack->fd, status))
        return TRUE;
    if (pack->fd >= 0) {
        g_clear_pointer(&pack->replaced, aj_pack_free);
        pack->replaced = aj_pack_new(pack->directory);
        pack->replaced->fd = aj_fd_steal(&pack->fd);
        pack->replaced->index.fd = aj_fd_steal(&pack->index.fd);
        aj_pack_index_load(&pack->replaced->index);
    }
    aj_fd_clear(&pack->index.fd);
    return (pack->index.fd = openat(directory, "index", flags, S_IRUSR | S_IWUSR)) >= 0 &&
           (pack->fd = openat(directory, "objects", flags, S_IRUSR | S_IWUSR)) >= 0 &&
           fstat(pack->fd, status) == 0;
}

int aj_pack_lock(AjPack *pack, gboolean rebuild, GError **error)
{
    /* It is opened each time, since a forked process would share a lock with its parent. */
    aj_autofd int lock = open(pack->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;

    if (lock < 0 && errno == ENOENT && g_mkdir_with_parents(pack->directory, S_IRWXU) == 0)
        lock = open(pack->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) < 0 ||
        !open_files(pack, lock, &status)) {
        aj_pack_fail_to_write(pack, error);
        return -1;
    }
    return recover(pack, &status, rebuild, error) ? aj_fd_steal(&lock) : -1;
}
