/* The half of pack.h that writes. */
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "checkpoint/pack_recovery.h"
#include "common/error.h"
#include "common/fd.h"

enum {
    BATCH_BYTES = 1 << 20,
    BLOCK_BYTES = 4096,
    /* A reflink wastes about two blocks, and costs more time than writing a little. */
    MIN_REFLINK_BYTES = 256 << 10,
};

void aj_pack_add(AjPack *pack, AjObjectKind kind, const void *data, gsize length, AjObjectId *id)
{
    AjObjectHeader header = { .marker = pack->index.state.marker, .length = length, .kind = kind };

    aj_object_hash(kind, data, length, id);
    if (g_hash_table_contains(pack->batch_ids, id) || aj_pack_has(pack, id, data, length))
        return;
    header.id = *id;
    g_hash_table_add(pack->batch_ids, g_memdup2(id, sizeof *id));
    g_string_append_len(pack->batch, (const char *)&header, sizeof header);
    g_string_append_len(pack->batch, data, (gssize)length);
}

gboolean aj_pack_put(AjPack *pack, AjObjectKind kind, const void *data, gsize length,
                     AjObjectId *id, GError **error)
{
    if (length > AJ_MAX_OBJECT_BYTES) {
        errno = EFBIG;
        return aj_pack_fail_to_write(pack, error);
    }
    aj_pack_add(pack, kind, data, length, id);
    return pack->batch->len < BATCH_BYTES || aj_pack_commit(pack, error);
}

void aj_pack_drop_batch(AjPack *pack)
{
    g_string_truncate(pack->batch, 0);
    g_hash_table_remove_all(pack->batch_ids);
}

static gboolean note_own_record(AjPack *pack, const AjObjectHeader *header)
{
    if (pack->own_end != pack->index.state.end)
        pack->own_start = pack->index.state.end;
    if (!aj_pack_note_record(pack, header))
        return FALSE;
    pack->own_end = header->kind == AJ_OBJECT_CHECKPOINT ? 0 : pack->index.state.end;
    return TRUE;
}

/* What is not indexed is cut off, so that on a full disk a reader need not write to recover. */
static gboolean end_append(AjPack *pack, gboolean ok)
{
    int cause = errno;

    if ((!ok && ftruncate(pack->fd, pack->index.state.end) < 0) || !aj_pack_save_state(pack))
        return FALSE;
    errno = cause;
    return ok;
}

static gboolean append_batch(AjPack *pack)
{
    AjPackState *state = &pack->index.state;
    gint64 start = state->end;
    gboolean ok = aj_fd_write_at(pack->fd, pack->batch->str, pack->batch->len, start);
    AjObjectHeader header;

    while (ok && state->end < start + (gint64)pack->batch->len) {
        memcpy(&header, pack->batch->str + (state->end - start), sizeof header);
        ok = note_own_record(pack, &header);
    }
    return end_append(pack, ok);
}

gboolean aj_pack_commit(AjPack *pack, GError **error)
{
    aj_autofd int lock = aj_pack_lock(pack, FALSE, error);
    gboolean ok = lock >= 0;

    if (ok && pack->epoch != pack->index.state.epoch) {
        aj_error_set(error, ESTALE, "%s was damaged or removed while in use", pack->directory);
        aj_error_add_cure(error, "try again");
        ok = FALSE;
    }
    ok = ok && (pack->batch->len == 0 || append_batch(pack) || aj_pack_fail_to_write(pack, error));
    aj_pack_drop_batch(pack);
    return ok;
}

/* The data is placed so that its whole blocks line up with those of the source. */
static gboolean append_with_reflink(AjPack *pack, const char *data, gsize length, int fd,
                                    gint64 offset, const AjObjectId *id)
{
    const AjPackState *state = &pack->index.state;
    gint64 after_header = state->end + (gint64)sizeof(AjObjectHeader);
    AjObjectHeader header = { state->marker, length, AJ_OBJECT_DATA,
                              (guint64)(offset - after_header) % BLOCK_BYTES, *id };
    gint64 start = after_header + header.padding;
    gint64 head = (BLOCK_BYTES - offset % BLOCK_BYTES) % BLOCK_BYTES;
    gint64 tail = head + ((gint64)length - head) / BLOCK_BYTES * BLOCK_BYTES;
    struct file_clone_range range = { fd, offset + head, tail - head, start + head };
    g_autoptr(GString) copy = g_string_new(NULL);

    pack->lacks_reflinks = ioctl(pack->fd, FICLONERANGE, &range) < 0;
    /* The source may have changed since it was read, so the record is read back. */
    return end_append(
        pack, !pack->lacks_reflinks &&
                  aj_fd_write_at(pack->fd, &header, sizeof header, state->end) &&
                  aj_fd_write_at(pack->fd, data, head, start) &&
                  aj_fd_write_at(pack->fd, data + tail, length - tail, start + tail) &&
                  aj_pack_read(pack, state->end, &header, copy) && note_own_record(pack, &header));
}

gboolean aj_pack_put_from(AjPack *pack, const char *data, gsize length, int fd, gint64 offset,
                          AjObjectId *id, GError **error)
{
    if (length >= MIN_REFLINK_BYTES && !pack->lacks_reflinks) {
        aj_object_hash(AJ_OBJECT_DATA, data, length, id);
        if (aj_pack_has(pack, id, data, length))
            return TRUE;

        aj_autofd int lock = aj_pack_lock(pack, FALSE, error);
        if (lock < 0 || append_with_reflink(pack, data, length, fd, offset, id))
            return lock >= 0;
    }
    return aj_pack_put(pack, AJ_OBJECT_DATA, data, length, id, error);
}

void aj_pack_take_back(AjPack *pack)
{
    aj_autofd int lock = aj_pack_lock(pack, FALSE, NULL);
    AjPackState *state = &pack->index.state;

    if (lock < 0 || pack->epoch != state->epoch || pack->own_end != state->end)
        return;
    state->end = pack->own_start;
    state->synced_end = MIN(state->synced_end, state->end);
    end_append(pack, FALSE);
}

/* A new store's directories must reach the disk too. */
static gboolean sync_directories(const AjPack *pack)
{
    static const char *const names[] = { ".", "..", "../.." };

    for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *path = g_build_filename(pack->directory, names[i], NULL);
        aj_autofd int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

        if (fd < 0 || fsync(fd) < 0)
            return FALSE;
    }
    return TRUE;
}

gboolean aj_pack_sync(AjPack *pack, GError **error)
{
    if (!aj_pack_refresh(pack, error))
        return FALSE;

    /* Writers are not kept waiting for the disk. */
    AjPackState *state = &pack->index.state;
    AjPackState before = *state;
    if (before.synced_end == before.end)
        return TRUE;
    if (fdatasync(pack->fd) < 0 || fdatasync(pack->index.fd) < 0 ||
        (before.synced_checkpoints == 0 && !sync_directories(pack)))
        return aj_pack_fail_to_write(pack, error);

    aj_autofd int lock = aj_pack_lock(pack, FALSE, error);
    if (lock < 0 || state->epoch != before.epoch)
        return lock >= 0;
    state->synced_end = before.end;
    state->synced_checkpoints = before.checkpoints;
    return aj_pack_save_state(pack) || aj_pack_fail_to_write(pack, error);
}

gboolean aj_pack_replace(AjPack *pack, const AjPack *from, GError **error)
{
    aj_autofd int lock = aj_pack_lock(pack, FALSE, error);
    aj_autofd int source = open(from->directory, O_PATH | O_DIRECTORY | O_CLOEXEC);

    /* After a kill between the two, the markers differ, and the index is rebuilt. */
    return lock >= 0 && ((renameat(source, "objects", lock, "objects") == 0 &&
                          renameat(source, "index", lock, "index") == 0 && fsync(lock) == 0) ||
                         aj_pack_fail_to_write(pack, error));
}
