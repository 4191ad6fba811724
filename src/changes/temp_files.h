/*
 * Copies the new files into a temporary directory at the top of each root, before the project is
 * touched. A full disk then stops `apply` early, and each file is put in place by one rename.
 */
#pragma once

#include <signal.h>

#include "changes/changes.h"

/* The permissions that the file gets. Only a checkpoint can bring back a setuid bit. */
mode_t aj_change_new_mode(const AjChange *change);

/*
 * Copies each of `changes` that is no directory, and waits for the disk. Fails with EINTR once one
 * of the signals in `held` is pending.
 */
gboolean aj_temp_files_write(const GPtrArray *changes, const char *temp_name, const sigset_t *held,
                             GError **error);

/* Moves one copy into `parent`, its directory in the project. Sets errno on failure. */
gboolean aj_temp_files_put(const char *temp_name, const AjChange *change, int parent);

/* Waits until the directories that hold `changes` are on the disk. */
gboolean aj_temp_files_flush(const GPtrArray *changes, GError **error);
