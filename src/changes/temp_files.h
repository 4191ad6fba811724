/*
 * Copies the new files into a temporary directory at the top of each root, before the project is
 * touched. A full disk then stops `apply` early, and each file is put in place by one rename.
 */
#pragma once

#include "changes/changes.h"

/* Copies each of `changes` that is a file or a link, and waits for the disk. */
gboolean aj_temp_files_write(const GPtrArray *changes, const char *temp_name, GError **error);

/* Moves one copy into `parent`, its directory in the project. Sets errno on failure. */
gboolean aj_temp_files_put(const char *temp_name, const AjChange *change, int parent);

/* Waits until the directories that hold `changes` are on the disk. */
gboolean aj_temp_files_flush(const GPtrArray *changes, GError **error);
