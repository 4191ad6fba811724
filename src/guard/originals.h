/* The watched files as they were before a run, read from the checkpoints that its inventory names.
 */
#pragma once

#include "checkpoint/checkpoint.h"
#include "store/inventory.h"

typedef struct AjOriginals AjOriginals;

typedef struct {
    gboolean is_known;
    AjEntry entry;  /* its mode is 0 unless it was a file or a link */
    GVariant *copy; /* borrowed: the content, if the inventory itself holds it */
} AjOriginal;

/* Borrows its arguments, and opens no store before it is needed. */
AjOriginals *aj_originals_new(const AjStore *store, const AjInventory *inventory);
void aj_originals_free(AjOriginals *originals);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjOriginals, aj_originals_free)

/* The file when the run began, or after the user's latest edit. */
AjOriginal aj_originals_find(AjOriginals *originals, const char *path);

/* Likewise, but without what the jails that were running already had done to it. */
AjOriginal aj_originals_find_base(AjOriginals *originals, const char *path);

/*
 * Whether the file at `path` is not the original, which is a file or a link. The content is
 * compared too, since a write through mmap() on tmpfs leaves the times alone.
 */
gboolean aj_originals_differs(AjOriginals *originals, const AjOriginal *original, const char *path);

/*
 * Whether a file that is older than the run's first checkpoint is not what that has at `path`, as
 * after the rename of a directory above it. Returns FALSE if there is no such checkpoint.
 */
gboolean aj_originals_is_out_of_place(AjOriginals *originals, const char *path);

/* Returns the content of a file, or the target of a link. */
GString *aj_originals_read(AjOriginals *originals, const AjOriginal *original, gsize limit,
                           GError **error);

/* Creates `file` with the original's mode and content, unless it was missing. Returns its digest.
 */
char *aj_originals_write(AjOriginals *originals, const AjOriginal *original, const char *file,
                         GError **error);

/* Takes a checkpoint of just these files and links, and returns its id. */
char *aj_originals_take(const AjStore *store, const AjInventory *inventory, GPtrArray *paths,
                        GError **error);
