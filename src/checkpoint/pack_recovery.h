/* Keeps a pack's index true to its file, after a kill, a power cut or damage. */
#pragma once

#include "checkpoint/pack.h"

/*
 * Returns a descriptor that holds the writers' lock, or -1. The files are then open, and the state
 * is current. With `rebuild`, every record is checked first.
 */
int aj_pack_lock(AjPack *pack, gboolean rebuild, GError **error);

/* These two need the lock. The first indexes the record at the state's end, and moves past it. */
gboolean aj_pack_note_record(AjPack *pack, const AjObjectHeader *header);
gboolean aj_pack_save_state(AjPack *pack);

/* Sets the error from errno, and returns FALSE. */
gboolean aj_pack_fail_to_write(const AjPack *pack, GError **error);

static inline guint64 aj_pack_object_key(const AjObjectId *id)
{
    guint64 key;

    memcpy(&key, id->bytes, sizeof key);
    return key | 1;
}

/* The factor is even, and spreads the keys over the table. */
static inline guint64 aj_pack_checkpoint_key(guint number)
{
    return (number + G_GUINT64_CONSTANT(1)) * 0x9e3779b97f4a7c16;
}
