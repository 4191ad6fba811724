/*
 * What the guard noted when a run began. It is stored as projects/PROJECT/RUN in the state
 * directory until the run's changes have been checked, and is locked while the run lives. If a
 * watched file has changed, it is then kept as runs/RUN/watched, for `restore`.
 */
#pragma once

#include "store/store.h"

/* Two file times, in nanoseconds. */
typedef struct {
    gint64 start;
    gint64 end;
} AjPeriod;

static inline gboolean aj_period_contains(const AjPeriod *period, gint64 time)
{
    return time >= period->start && time <= period->end;
}

gboolean aj_periods_contain(const GArray *periods, gint64 time);

/* Each of these is an array of strings. Their order is stored. */
typedef enum {
    AJ_LIST_ROOTS,       /* the directories to search for repositories */
    AJ_LIST_EXEMPT,      /* paths to skip: the jail could not write them, or was meant to */
    AJ_LIST_ABSENT,      /* protected paths that did not exist */
    AJ_LIST_PATTERNS,    /* the globs of the watched files */
    AJ_LIST_WRITABLE,    /* the paths beneath which the jail could write */
    AJ_LIST_WATCHED,     /* the watched files and links that existed */
    AJ_LIST_CHANGED,     /* those that the run has changed; filled at its end */
    AJ_LIST_TIPS,        /* the ids in git's loose refs */
    AJ_LIST_CHECKPOINTS, /* the ids of those that hold the watched files, the oldest first */
    AJ_LIST_BASES,       /* likewise, from before the jails that were running already */
    AJ_LIST_COUNT,
} AjInventoryList;

typedef struct {
    char *run;
    char *project;
    char *git_directory; /* or "" */
    char *boot;          /* the kernel's boot id, or "" */
    gint64 started;      /* a file time, in nanoseconds */
    gint64 busy_since;   /* when the first of the jails that were running had started */
    GPtrArray *lists[AJ_LIST_COUNT];
    GArray *idle;     /* an AjPeriod for each time in which the jail slept and the user wrote */
    GVariant *copies; /* version 1 held the files themselves: path, mode, content, is whole */

    /* These are not stored. */
    AjPeriod dead;      /* from a restart of the machine until the recovery of a killed run */
    GArray *unsearched; /* an AjPeriod for each earlier run whose changes count too */
    GHashTable *found;  /* the paths that the search has matched with a pattern */
    int lock;
} AjInventory;

AjInventory *aj_inventory_new(const char *run, const char *project);
void aj_inventory_free(AjInventory *inventory);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjInventory, aj_inventory_free)

/* Adds a checkpoint of this run's. Where it has a watched file, it overrides the earlier ones. */
void aj_inventory_add_checkpoint(AjInventory *inventory, const char *id);

/* Whether a jail whose changes count was alive at a file time. */
gboolean aj_inventory_spans(const AjInventory *inventory, gint64 time);

/* Stores the inventory, and locks it until it is freed. */
gboolean aj_inventory_open(const AjStore *store, AjInventory *inventory, GError **error);

/* Stores an open inventory again, after something was added to it. */
void aj_inventory_update(const AjInventory *inventory);

/* Removes the stored inventory, or keeps it for `restore`. */
gboolean aj_inventory_close(const AjStore *store, AjInventory *inventory, GError **error);

/* Locks and returns the inventories of the project's runs that were killed. */
GPtrArray *aj_inventory_claim_dead(const AjStore *store, const char *project, GError **error);

/* Returns that of the oldest other run that can write the project and is unchecked, or NULL. */
AjInventory *aj_inventory_load_other(const AjStore *store, const AjInventory *own);

/* Loads what a run kept for `restore`. The error's code is ENOENT if it kept nothing. */
AjInventory *aj_inventory_load_kept(const AjStore *store, const char *run, GError **error);

/* The periods of runs that were too short to search the whole project. */
void aj_unsearched_load(const AjStore *store, AjInventory *inventory);
/* Adds the run up to the file time `end`, without its idle periods. */
void aj_unsearched_add(const AjStore *store, const AjInventory *inventory, gint64 end);
/* Removes the periods, unless more than `count` have been recorded by now. */
void aj_unsearched_forget(const AjStore *store, const char *project, guint count);
