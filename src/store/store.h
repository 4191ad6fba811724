/* agentjail's own directories. */
#pragma once

#include <glib.h>

typedef enum {
    AJ_STORE_CONFIG,
    AJ_STORE_DATA,
    AJ_STORE_STATE,
    AJ_STORE_CACHE,
    AJ_STORE_RUNTIME,
    AJ_STORE_COUNT,
} AjStorePart;

typedef struct AjStore {
    char *paths[AJ_STORE_COUNT + 1]; /* ends with NULL */
} AjStore;

/* Works out the paths, and touches nothing. */
void aj_store_init(AjStore *store, const char *home, char **environment);
void aj_store_clear(AjStore *store);

/* Creates all of them. Call it before each run: a jail could plant a directory that is missing. */
gboolean aj_store_create(const AjStore *store, GError **error);

/* Makes a private directory in one part, and returns its real path. */
char *aj_store_make(const AjStore *store, AjStorePart part, const char *relative, GError **error);

/* Locks the data directory, so that jails that start together move data only once. May be -1. */
int aj_store_lock(const AjStore *store);

/* A file name that people can recognise, and that no other path shares. */
char *aj_store_name_for_path(const char *path);
