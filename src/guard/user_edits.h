/*
 * Notices the changes that are made while the whole jail sleeps, which are the user's. Such an edit
 * of a watched file becomes its new original, unless the jail may have changed the file before.
 */
#pragma once

#include "guard/directory_watch.h"
#include "store/inventory.h"

typedef struct AjUserEdits AjUserEdits;

/* `init` is the pid of the jail's first process. `proc` is the jail's own /proc, or -1. */
AjUserEdits *aj_user_edits_new(const AjStore *store, AjInventory *inventory, pid_t init, int proc,
                               AjDirectoryWatch *watch);
void aj_user_edits_free(AjUserEdits *edits);

/* Schedules a look, after an inotify event. */
void aj_user_edits_note(AjUserEdits *edits);

/* Looks now, and waits a moment for a jail that is being suspended. */
void aj_user_edits_catch_up(AjUserEdits *edits);

/* Whether the jail slept at a file time. If so, the inventory remembers it. */
gboolean aj_user_edits_cover(AjUserEdits *edits, gint64 time);

/* Whether a file time lies in the run, and the jail may have written so many bytes since. */
gboolean aj_user_edits_jail_may_have_written(AjUserEdits *edits, gint64 since, gint64 bytes);

/* Call this before moving a file. That changes the ctime of its hard links, as an edit would. */
void aj_user_edits_end_sleep(AjUserEdits *edits);

/* Call this once the jail is gone. The functions above then use only what was seen before. */
void aj_user_edits_stop(AjUserEdits *edits);
