/*
 * Changes the mount at one path of a running jail, with all that lies inside it. At no moment can
 * the jail see a host file without its mask:
 *
 * - A new tree is put together in staging, and is moved into place whole.
 * - In a host directory, a mount is replaced by covering it.
 * - An old tree is moved aside whole, and is then cut off whole.
 */
#pragma once

#include "common/freezer.h"
#include "jail/builder.h"

/* In the jail's root, for a moment: the trees that were moved aside. From there, ".." is safe. */
#define AJ_MOVED_ASIDE ".agentjail-moved"

/* In AJ_HANDLE_STAGING: where a new tree is put together. */
#define AJ_NEW_TREE "new-tree"

typedef struct {
    const int *handles;
    GHashTable *table; /* see mount_table.h */
    /* Path → the AjMounted that waits in AJ_MOVED_ASIDE to go back there, and those inside it. */
    GHashTable *parked;
    /* A path that was made in the home or in scratch to hold a mount → its container's path. */
    GHashTable *made;
    guint count; /* of the names that have been given out */
    AjFrozen frozen;

    /* These are set for each change. */
    AjBuilder builder;
    const AjPlan *plan;
    const GPtrArray *wanted; /* AjMount, each after its container */
} AjRemount;

/*
 * Runs in the jail's mount namespace. `mount` is NULL if the path should have none. Afterwards the
 * table may differ from `wanted` beneath the path, so compare them again.
 */
gboolean aj_remount(AjRemount *remount, const char *path, const AjMount *mount, GError **error);

/* Puts back a mount whose mount point has been removed or renamed. A failure is final. */
gboolean aj_remount_restore(AjRemount *remount, const AjMount *mount, GError **error);

/* After the last aj_remount() of a change: removes what was made only to hold a mount. */
void aj_remount_tidy(AjRemount *remount);

/* Stops the jail while a mount is away, so that no program misses it. This is no wall. */
void aj_remount_stop_jail(AjRemount *remount);
