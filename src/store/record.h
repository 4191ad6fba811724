/* Stored data as a GVariant: a tuple whose first member is its format's version, a guint32. */
#pragma once

#include <glib.h>

/*
 * One version of a format. A format is an array of these, from version 1 to the current one.
 * `upgrade` turns a record of this version into one of the next, and is NULL for the current one.
 */
typedef struct {
    const char *type;
    GVariant *(*upgrade)(GVariant *record);
} AjRecordVersion;

/* Takes a floating `record`. */
GString *aj_record_pack(GVariant *record);

/* Returns the record, upgraded to the current version. `path` is for the error message. */
GVariant *aj_record_unpack(const GString *data, const AjRecordVersion *versions, const char *path,
                           GError **error);

/* Replaces DIRECTORY/NAME atomically, and waits for the disk. Takes a floating `record`. */
gboolean aj_record_save(const char *directory, const char *name, GVariant *record, GError **error);

/* Reads and unpacks DIRECTORY/NAME. The error's code is ENOENT if the file does not exist. */
GVariant *aj_record_load(const char *directory, const char *name, const AjRecordVersion *versions,
                         GError **error);

GVariant *aj_record_pack_paths(const GPtrArray *paths);

/* Adds the paths in `taken` to `paths`, and releases `taken`. */
void aj_record_unpack_paths(GVariant *taken, GPtrArray *paths);
