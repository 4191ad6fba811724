/* inotify on the main loop, for names that come into being in directories. */
#pragma once

#include <glib.h>

/* `directory` is the label of its watch. With a NULL `name`, events have been lost. */
typedef void (*AjEntryAppeared)(const char *directory, const char *name, gboolean is_directory,
                                gpointer data);

typedef struct AjDirectoryWatch AjDirectoryWatch;

/* Where the user has no instance left, it can be had all the same, and takes no directory. */
AjDirectoryWatch *aj_directory_watch_new(AjEntryAppeared appeared, gpointer data);
void aj_directory_watch_free(AjDirectoryWatch *watch);

/*
 * `with_writes` adds files that are written in place. Those with a `label` can be many, and
 * together get no more than a quarter of the user's watches.
 */
gboolean aj_directory_watch_add(AjDirectoryWatch *watch, int directory, const char *label,
                                gboolean with_writes);

/* Delivers all that is waiting. */
void aj_directory_watch_drain(AjDirectoryWatch *watch);
