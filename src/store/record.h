/* Stored data as a GVariant: a tuple whose first member is its format's version. */
#pragma once

#include <glib.h>

/* Takes a floating `record`. */
GString *aj_record_pack(GVariant *record);

/* `path` is for the error. */
GVariant *aj_record_unpack(const GString *data, const char *type, guint32 format, const char *path,
                           GError **error);

/* DIRECTORY/NAME, replaced atomically and on the disk on return. Takes a floating `record`. */
gboolean aj_record_save(const char *directory, const char *name, GVariant *record, GError **error);

/* The error's code is ENOENT where there is none. */
GVariant *aj_record_load(const char *directory, const char *name, const char *type, guint32 format,
                         GError **error);

GVariant *aj_record_pack_paths(const GPtrArray *paths);

/* Adds them to `paths`, and releases `taken`. */
void aj_record_unpack_paths(GVariant *taken, GPtrArray *paths);
