/*
 * The state of a project when a run began. It is stored as projects/PROJECT/RUN in the state
 * directory until the run's changes have been checked, and is locked while the run lives. The
 * earlier content of changed files is then kept as runs/RUN/watched.
 */
#pragma once

#include "store/store.h"

typedef struct {
    guint32 mode;      /* 0 for a file that was not there */
    GBytes *content;   /* the data, a link's target, or the size and time of a large file */
    gboolean is_whole; /* FALSE if `content` cannot restore the file */
} AjWatchedFile;

typedef struct {
    char *run;
    char *project;
    gint64 started;      /* a file time, in nanoseconds */
    GPtrArray *roots;    /* the directories to search for repositories */
    GPtrArray *exempt;   /* paths to skip: the jail could not write them, or was meant to */
    GPtrArray *absent;   /* protected paths that did not exist */
    GPtrArray *patterns; /* the globs of the watched files */
    GHashTable *files;   /* path → AjWatchedFile */
    int lock;
} AjInventory;

AjInventory *aj_inventory_new(const char *run, const char *project);
void aj_inventory_free(AjInventory *inventory);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjInventory, aj_inventory_free)

GHashTable *aj_watched_files_new(void);
/* Takes `content`. */
void aj_watched_files_put(GHashTable *files, const char *path, guint32 mode, GBytes *content,
                          gboolean is_whole);

/* Stores the inventory, and locks it until it is freed. */
gboolean aj_inventory_open(const AjStore *store, AjInventory *inventory, GError **error);

/* Removes the stored inventory. Any `files` are kept for `restore`. */
gboolean aj_inventory_close(const AjStore *store, AjInventory *inventory, GError **error);

/* Locks and returns the inventories of the project's runs that were killed. */
GPtrArray *aj_inventory_claim_dead(const AjStore *store, const char *project, GError **error);

/* Loads what a run kept for `restore`. The error's code is ENOENT if it kept nothing. */
AjInventory *aj_inventory_load_kept(const AjStore *store, const char *run, GError **error);

/* A period in which a jail could write the project. */
typedef struct {
    gint64 start;
    gint64 end;
} AjPeriod;

/* The periods of runs that were too short to search the whole project. */
GArray *aj_unsearched_load(const AjStore *store, const char *project);
void aj_unsearched_add(const AjStore *store, const char *project, AjPeriod period);
/* Removes the periods, unless more than `count` have been recorded by now. */
void aj_unsearched_forget(const AjStore *store, const char *project, guint count);
