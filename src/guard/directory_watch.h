/* Reports new directory entries from inotify, or polls if the user's watches are used up. */
#pragma once

#include <glib.h>

typedef struct {
    /*
     * `name` was created, moved in or written. `directory` is the path given for its watch, and may
     * be NULL. A NULL `name` means that events were lost.
     */
    void (*changed)(const char *directory, const char *name, gboolean is_directory, gpointer data);
    /* A file of aj_directory_watch_opens() has been opened. */
    void (*opened)(gpointer data);
    /* Called four times a second once a required directory could not be watched. */
    GSourceFunc poll;
    gpointer data;
} AjWatchHandlers;

typedef struct AjDirectoryWatch AjDirectoryWatch;

AjDirectoryWatch *aj_directory_watch_new(AjWatchHandlers handlers);
void aj_directory_watch_free(AjDirectoryWatch *watch);

/* Watches a directory, or else starts polling. `with_writes` adds files written in place. */
void aj_directory_watch_require(AjDirectoryWatch *watch, int directory, gboolean with_writes);

/* Like aj_directory_watch_require(), with removals. */
void aj_directory_watch_require_removals(AjDirectoryWatch *watch, int directory);

/* Like aj_directory_watch_require(), with writes, removals and changes of mode. */
void aj_directory_watch_require_all(AjDirectoryWatch *watch, int directory);

/*
 * Watches a directory of the search. Fails once those take a quarter of the user's watches.
 * `with_writes` adds writes, removals and changes of mode.
 */
gboolean aj_directory_watch_try(AjDirectoryWatch *watch, int directory, const char *path,
                                gboolean with_writes);

/* Watches one file for being opened. Returns a number for the next function, or -1. */
int aj_directory_watch_opens(AjDirectoryWatch *watch, const char *path);
void aj_directory_watch_remove(AjDirectoryWatch *watch, int number);

/* Delivers the events that are waiting. */
void aj_directory_watch_drain(AjDirectoryWatch *watch);
