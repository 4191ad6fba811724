#include "checkpoint/pack_index.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/fd.h"

enum {
    TABLE_OFFSET = 128,
    FIRST_SLOTS = 504,
    SLOTS_PER_PROBE = 16,
    SLOTS_PER_BLOCK = 1024,
};

/* The table uses linear probing. A key of 0 marks a free slot. */
typedef struct {
    guint64 key;
    gint64 offset;
} Slot;

G_STATIC_ASSERT(sizeof(AjPackState) <= TABLE_OFFSET);

static off_t slot_offset(guint32 slot)
{
    return TABLE_OFFSET + (off_t)slot * (off_t)sizeof(Slot);
}

static guint32 first_slot(guint64 key, guint32 slots)
{
    return (key >> 32) * slots >> 32;
}

/* FNV-1a. */
static guint64 checksum(const AjPackState *state)
{
    guint64 sum = 0xcbf29ce484222325;

    for (gsize i = 0; i < offsetof(AjPackState, checksum); i++)
        sum = (sum ^ ((const guint8 *)state)[i]) * 0x100000001b3;
    return sum;
}

gboolean aj_pack_index_load(AjPackIndex *index)
{
    if (aj_fd_read_at(index->fd, &index->state, sizeof index->state, 0) &&
        index->state.checksum == checksum(&index->state) &&
        lseek(index->fd, 0, SEEK_END) >= (index->state.slots ? slot_offset(index->state.slots) : 0))
        return TRUE;
    index->state = (AjPackState){ 0 };
    return FALSE;
}

gboolean aj_pack_index_save(AjPackIndex *index)
{
    index->state.checksum = checksum(&index->state);
    return aj_fd_write_at(index->fd, &index->state, sizeof index->state, 0);
}

/* Returns the number of the first slot that is free or accepted, or -1. */
static gint64 probe(const AjPackIndex *index, guint64 key,
                    gboolean (*accept)(gint64 offset, gpointer data), gpointer data, Slot *found)
{
    guint32 slots = index->state.slots;
    guint32 at = first_slot(key, slots);
    Slot window[SLOTS_PER_PROBE];

    for (guint64 seen = 0; seen < slots;) {
        guint32 count = MIN(SLOTS_PER_PROBE, slots - at);

        if (!aj_fd_read_at(index->fd, window, count * sizeof(Slot), slot_offset(at)))
            return -1;
        for (guint32 i = 0; i < count; i++) {
            *found = window[i];
            if (found->key == 0 ||
                (found->key == key && (accept == NULL || accept(found->offset, data))))
                return at + i;
        }
        seen += count;
        at = (at + count) % slots;
    }
    return -1;
}

gint64 aj_pack_index_find(const AjPackIndex *index, guint64 key,
                          gboolean (*accept)(gint64 offset, gpointer data), gpointer data)
{
    Slot slot;

    return probe(index, key, accept, data, &slot) < 0 || slot.key == 0 ? 0 : slot.offset;
}

static gboolean grow(AjPackIndex *index)
{
    guint32 old_slots = index->state.slots;
    guint32 slots = MAX(FIRST_SLOTS, old_slots + old_slots / 2);
    guint32 used = 0;
    g_autofree Slot *table = g_new0(Slot, slots);
    Slot block[SLOTS_PER_BLOCK];

    for (guint32 at = 0; at < old_slots; at += SLOTS_PER_BLOCK) {
        guint32 count = MIN(SLOTS_PER_BLOCK, old_slots - at);

        if (!aj_fd_read_at(index->fd, block, count * sizeof(Slot), slot_offset(at)))
            return FALSE;
        for (guint32 i = 0; i < count; i++) {
            guint32 to = first_slot(block[i].key, slots);

            if (block[i].key == 0)
                continue;
            while (table[to].key != 0)
                to = (to + 1) % slots;
            table[to] = block[i];
            used++;
        }
    }

    /* The new part comes first, so that a full disk leaves the old table whole. */
    if (!aj_fd_write_at(index->fd, table + old_slots, (slots - old_slots) * sizeof(Slot),
                        slot_offset(old_slots)))
        return FALSE;
    /* Until the caller saves the state, a kill leaves an index that will be rebuilt. */
    if (!aj_fd_write_at(index->fd, &(AjPackState){ 0 }, sizeof(AjPackState), 0) ||
        !aj_fd_write_at(index->fd, table, old_slots * sizeof(Slot), TABLE_OFFSET))
        return FALSE;
    index->state.slots = slots;
    index->state.used_slots = used;
    return TRUE;
}

static gboolean is_same_offset(gint64 offset, gpointer data)
{
    return offset == *(gint64 *)data;
}

gboolean aj_pack_index_add(AjPackIndex *index, guint64 key, gint64 offset)
{
    gint64 at = -1;
    Slot slot;

    if (index->state.used_slots < index->state.slots / 4 * 3)
        at = probe(index, key, key % 2 == 0 ? NULL : is_same_offset, &offset, &slot);
    if (at < 0 && grow(index))
        at = probe(index, key, key % 2 == 0 ? NULL : is_same_offset, &offset, &slot);
    if (at < 0)
        return FALSE;
    index->state.used_slots += slot.key == 0;
    return aj_fd_write_at(index->fd, &(Slot){ key, offset }, sizeof(Slot), slot_offset(at));
}
