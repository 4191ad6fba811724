/*
 * The content of a file, a link or a listing. A small one is one object. A larger one is cut where
 * its bytes suggest, so that an edit or an insertion changes only the chunks around it.
 */
#pragma once

#include "checkpoint/pack.h"

/* An AJ_OBJECT_CHUNKS is an array of these. An id of zeros stands for a hole. */
typedef struct {
    gint64 length;
    AjObjectId id;
} AjChunk;

gboolean aj_content_put(AjPack *pack, const void *data, gsize length, AjObjectId *id,
                        GError **error);

typedef void (*AjReadProgress)(gint64 more_bytes, gpointer data);

/*
 * Saves up to `file->size` bytes of `fd`, and fills in the entry's size and content. A file that
 * cannot be read is no error: the entry says so.
 */
gboolean aj_content_put_file(AjPack *pack, int fd, AjEntry *file, AjReadProgress progress,
                             gpointer data, GError **error);

/* More than `limit` bytes is EFBIG. */
GString *aj_content_read(AjPack *pack, const AjObjectId *id, gsize limit, GError **error);
gboolean aj_content_write(AjPack *pack, const AjObjectId *id, int fd, GError **error);

gboolean aj_chunk_is_hole(const AjChunk *chunk);
