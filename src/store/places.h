/* The paths that any jail could ever write: one file each, in places/ of the data directory. */
#pragma once

#include "store/store.h"

#define AJ_NEVER G_MAXINT64

/* Must be called before a jail may write at this real path. */
gboolean aj_places_record(const AjStore *store, const char *path, GError **error);

/* When exactly this path was first recorded, as a file time in nanoseconds, or AJ_NEVER. */
gint64 aj_places_recorded_at(const AjStore *store, const char *path);

/* The earliest such time for the path and all directories above it. */
gint64 aj_places_writable_since(const AjStore *store, const char *path);

/*
 * Returns a name for the directory at `path`, which it keeps when it is renamed, and which no other
 * directory ever gets. It is empty if the path is missing or has a link in it, or if its file
 * system has no birth times.
 */
char *aj_places_identify(const char *path);

/* Like aj_places_recorded_at(), but for the directory that is there now, under any of its names. */
gint64 aj_places_directory_recorded_at(const AjStore *store, const char *path);

/* After a rename, gives the new path the record of the old. */
gboolean aj_places_carry(const AjStore *store, const char *from, const char *to, GError **error);

/* untracked/ likewise records the files that were hidden because git did not track them. */
gboolean aj_places_record_untracked(const AjStore *store, const char *path, GError **error);
gboolean aj_places_was_untracked(const AjStore *store, const char *path);

/* borrowed/ records the alternates that a repository had before any jail worked in it. */
gboolean aj_places_record_borrowed(const AjStore *store, const char *record, GError **error);
gboolean aj_places_was_borrowed(const AjStore *store, const char *record);

/* told/ records the notices that are given only once. TRUE if this one has not been given. */
gboolean aj_places_claim_notice(const AjStore *store, const char *notice);
