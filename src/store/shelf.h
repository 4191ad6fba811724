/*
 * What agentjail has taken out of a project: runs/RUN/SHELF/N/item in the state directory, with
 * its old place in the file `path` beside it. Nothing here is ever swept.
 */
#pragma once

#include <sys/types.h>

#include "store/store.h"

#define AJ_SHELF_QUARANTINE "quarantine"
#define AJ_SHELF_REPLACED "replaced" /* by `restore` */

typedef struct {
    const AjStore *store;
    const char *run;
    const char *name;
} AjShelf;

typedef struct {
    char *path;      /* where it came from */
    char *directory; /* where it lies */
} AjShelved;

/* Moves what is at a real path there, following no link. Fails with ENOENT if it is gone. */
gboolean aj_shelf_take(const AjShelf *shelf, const char *path, GError **error);

/* Stores a file's content, and leaves the file. */
gboolean aj_shelf_copy(const AjShelf *shelf, const char *path, const GString *content,
                       GError **error);

/* The same from an open file, with its mode. */
gboolean aj_shelf_copy_file(const AjShelf *shelf, const char *path, int fd, mode_t mode,
                            GError **error);

gboolean aj_shelf_copy_link(const AjShelf *shelf, const char *path, const char *target,
                            GError **error);

/* AjShelved, the oldest first. */
GPtrArray *aj_shelf_list(const AjShelf *shelf);

/* Its place must be free. */
gboolean aj_shelf_put_back(const AjShelved *shelved, GError **error);

char *aj_shelf_path(const AjShelf *shelf);
