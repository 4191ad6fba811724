/*
 * What agentjail has taken out of a project: runs/RUN/SHELF/N/item in the state directory, with
 * its old place in the file `path` beside it. Nothing here is ever swept.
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
    char *path;      /* where it came from */
    char *directory; /* where it lies */
} AjShelved;

/* Moves what is at a real path there, following no link. Fails with ENOENT if it is gone. */
gboolean aj_saved_files_take(const AjSavedFiles *shelf, const char *path, GError **error);

/* Stores a file's content, and leaves the file. */
gboolean aj_saved_files_copy(const AjSavedFiles *shelf, const char *path, const GString *content,
                             GError **error);

/* The same from an open file, with its mode. */
gboolean aj_saved_files_copy_file(const AjSavedFiles *shelf, const char *path, int fd, mode_t mode,
                                  GError **error);

gboolean aj_saved_files_copy_link(const AjSavedFiles *shelf, const char *path, const char *target,
                                  GError **error);

/* AjShelved, the oldest first. */
GPtrArray *aj_saved_files_list(const AjSavedFiles *shelf);

/* Its place must be free. */
gboolean aj_saved_files_put_back(const AjShelved *shelved, GError **error);

char *aj_saved_files_path(const AjSavedFiles *shelf);
