/*
 * A hash table on disk, from keys to offsets in a pack. It is only a hint: each record is checked
 * when it is read, and the index can be rebuilt from the pack. Failure is reported through errno.
 */
#pragma once

#include <glib.h>

/* The start of the file. It describes the pack as its last writer left it. */
typedef struct {
    guint64 marker; /* the pack's */
    guint64 epoch;  /* random; it changes when earlier knowledge of the pack becomes void */
    gint64 end;
    gint64 modified;       /* the pack's mtime, which gives away a change by another program */
    gint64 trusted_from;   /* a checkpoint before this offset may have lost objects */
    gint64 checked_weight; /* when a trim last looked for waste */
    gint64 synced_end;
    guint32 synced_checkpoints;
    guint32 checkpoints;
    guint32 slots;
    guint32 used_slots;
    char boot[40]; /* what is not synced is sure to exist only during this boot */
    guint64 checksum;
} AjPackState;

typedef struct {
    int fd;
    AjPackState state;
} AjPackIndex;

/* Returns FALSE, and zeroes the state, if it is missing or damaged. */
gboolean aj_pack_index_load(AjPackIndex *index);
gboolean aj_pack_index_save(AjPackIndex *index);

/* Returns the first of the key's offsets that `accept` takes, or 0. `accept` may be NULL. */
gint64 aj_pack_index_find(const AjPackIndex *index, guint64 key,
                          gboolean (*accept)(gint64 offset, gpointer data), gpointer data);

/* `key` is not 0. An even key has one offset, which this replaces. An odd key can have several. */
gboolean aj_pack_index_add(AjPackIndex *index, guint64 key, gint64 offset);
