/*
 * Objects, named by their SHA-256 hashes, in one append-only file. Writers append a batch at a time
 * under a lock, and readers need none. A checkpoint's record follows all the objects that it needs.
 */
#pragma once

#include "checkpoint/checkpoint.h"
#include "checkpoint/pack_index.h"

enum {
    AJ_MAX_OBJECT_BYTES = 1 << 30,
};

/* These numbers are stored. */
typedef enum {
    AJ_OBJECT_DATA = 1,
    AJ_OBJECT_CHUNKS, /* the list of the pieces of a larger content */
    AJ_OBJECT_CHECKPOINT,
    AJ_OBJECT_ANSWER, /* what agentjail-parse has said, so that it need not be asked again */
} AjObjectKind;

/* In the file, `padding` unused bytes and `length` bytes of data follow it. */
typedef struct {
    guint64 marker; /* random for each pack, so that a saved file cannot pose as a record */
    guint32 length;
    guint16 kind;
    guint16 padding;
    AjObjectId id;
} AjObjectHeader;

typedef struct AjPack {
    char *directory;
    int fd;
    AjPackIndex index;
    guint64 epoch; /* the state's, at the last aj_pack_refresh() */
    gboolean was_rebuilt;
    gboolean lacks_reflinks;
    gint64 own_start; /* the latest stretch that only this handle has written, since its refresh */
    gint64 own_end;
    GString *batch; /* records that are not yet in the file */
    GHashTable *batch_ids;
    struct AjPack *replaced; /* the files from before a trim, for a reader that still needs them */
} AjPack;

/* Touches nothing. aj_pack_refresh() must come next. */
AjPack *aj_pack_new(const char *directory);
void aj_pack_free(AjPack *pack);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjPack, aj_pack_free)

/* Creates the files if need be, catches up with other processes, and recovers from a crash. */
gboolean aj_pack_refresh(AjPack *pack, GError **error);

void aj_object_hash(AjObjectKind kind, const void *data, gsize length, AjObjectId *id);

/* A set that owns its AjObjectId. */
GHashTable *aj_object_set_new(void);

/* Whether the file has an undamaged object with this id and data. */
gboolean aj_pack_has(AjPack *pack, const AjObjectId *id, const void *data, gsize length);

/* These add an object to the batch, unless it is stored. The second commits a large batch. */
void aj_pack_add(AjPack *pack, AjObjectKind kind, const void *data, gsize length, AjObjectId *id);
gboolean aj_pack_put(AjPack *pack, AjObjectKind kind, const void *data, gsize length,
                     AjObjectId *id, GError **error);

/* Like aj_pack_put(), for data read from `fd` at `offset`, whose blocks a reflink may share. */
gboolean aj_pack_put_from(AjPack *pack, const char *data, gsize length, int fd, gint64 offset,
                          AjObjectId *id, GError **error);

/* Fails with ESTALE if the pack was found damaged or replaced since the last refresh. */
gboolean aj_pack_commit(AjPack *pack, GError **error);
void aj_pack_drop_batch(AjPack *pack);

/* Frees the disk that a failed checkpoint took. No other writer may be relying on its objects. */
void aj_pack_take_back(AjPack *pack);

/* Reads a committed object into `data`, and checks its hash. */
gboolean aj_pack_get(AjPack *pack, const AjObjectId *id, AjObjectKind *kind, GString *data,
                     GError **error);

/* These two return a record's offset, or 0. Checkpoints are numbered from 0, the oldest first. */
gint64 aj_pack_find(AjPack *pack, const AjObjectId *id, AjObjectHeader *header);
gint64 aj_pack_find_checkpoint(AjPack *pack, guint number);

/* Reads the record at an offset. FALSE if it is damaged. */
gboolean aj_pack_read(AjPack *pack, gint64 offset, AjObjectHeader *header, GString *data);

gboolean aj_pack_sync(AjPack *pack, GError **error);

/* Moves the files of `from` over those of `pack`. */
gboolean aj_pack_replace(AjPack *pack, const AjPack *from, GError **error);

/* Sets the error for data that is missing or makes no sense, and returns FALSE. */
gboolean aj_pack_fail_damaged(const AjPack *pack, GError **error);
