/* Reads a root into the pack, depth first. A jail may be changing it meanwhile. */
#pragma once

#include "checkpoint/left_out.h"
#include "checkpoint/listing.h"

typedef struct {
    AjPack *pack;
    const AjTakeRequest *request;
    AjLeftOut left_out;
    gint64 base_time;
    struct stat stores; /* the directory of all stores, which is never saved */
    GString *path;
    guint depth; /* beneath the root */
    guint files;
    gint64 bytes;
    guint32 file_system; /* the type of the current root's */
    gboolean differs;
    GError **error;
} AjScan;

gboolean aj_entry_has_same_status(const AjEntry *a, const AjEntry *b);

/* Fills in `entry`, which has its name. `old` is what the base checkpoint has there. */
gboolean aj_scan_entry(AjScan *scan, int parent, const AjEntry *old, AjEntry *entry);

/* Records why an entry could not be read, from errno. Returns FALSE if that should end the scan. */
gboolean aj_scan_note_failure(AjScan *scan, AjEntry *entry);

/* Returns TRUE. The directory's times are dropped, so that work in it is not a change. */
gboolean aj_scan_leave_out(AjEntry *entry, AjUnsaved why);

/* Stores `bytes` as the content of the directory `entry`. */
gboolean aj_scan_put_listing(AjScan *scan, const GString *bytes, const AjEntry *old,
                             const AjListing *old_listing, AjEntry *entry);
