/*
 * Files that agentjail has taken out of a project: runs/RUN/NAME/N/item in the state directory. The
 * file `path` beside each holds its old path. They are never removed automatically.
 */
#pragma once

#include <sys/types.h>

#include "store/store.h"

#define AJ_SAVED_QUARANTINE "quarantine"
#define AJ_SAVED_REPLACED "replaced" /* by `restore` */

typedef struct {
    const AjStore *store;
    const char *run;
    const char *name;
} AjSavedFiles;

typedef struct {
    char *path;      /* the file's original path */
    char *directory; /* the directory that holds it now */
} AjSavedFile;

/* Moves a file out of the project, following no link. Fails with ENOENT if it is gone. */
gboolean aj_saved_files_take(const AjSavedFiles *saved, const char *path, GError **error);

/* Likewise, for a version of `path` that lies at `source`. */
gboolean aj_saved_files_take_from(const AjSavedFiles *saved, const char *path, const char *source,
                                  GError **error);

/* Saves a copy of an open file, with its mode. */
gboolean aj_saved_files_copy_file(const AjSavedFiles *saved, const char *path, int fd, mode_t mode,
                                  GError **error);

gboolean aj_saved_files_copy_link(const AjSavedFiles *saved, const char *path, const char *target,
                                  GError **error);

/* Returns AjSavedFile, the oldest first. */
GPtrArray *aj_saved_files_list(const AjSavedFiles *saved);

/* Moves a file back to its old path, which must be free. */
gboolean aj_saved_files_put_back(const AjSavedFile *file, GError **error);

char *aj_saved_files_path(const AjSavedFiles *saved);
