/* The jail's files, copied whole beside the project's before any of those is touched. */
#pragma once

#include "changes/changes.h"

typedef struct AjTempFiles AjTempFiles;

/* Writes one for each of `changes` that is a file or a link. They are on the disk on return. */
AjTempFiles *aj_temp_files_write(const GPtrArray *changes, const char *directory_name,
                                 GError **error);
void aj_temp_files_free(AjTempFiles *drafts);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjTempFiles, aj_temp_files_free)

/* Moves one into `parent`, the user's directory for it. Failure is told through errno. */
gboolean aj_temp_files_put(const AjTempFiles *drafts, const AjChange *change, int parent);

/* Waits until what was done to the directories of `changes` is on the disk. */
gboolean aj_temp_files_flush(const GPtrArray *changes, GError **error);
