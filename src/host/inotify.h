/*
 * The process's one inotify instance, which its modules share. A user has only 128 by default, for
 * all jails and all other programs.
 */
#pragma once

#include <glib.h>
#include <sys/inotify.h>

typedef struct AjInotify AjInotify;

/* Gets the events that its own watches ask for, their IN_IGNORED, and each IN_Q_OVERFLOW. */
typedef void (*AjInotifyHandler)(const struct inotify_event *event, gpointer data);

AjInotify *aj_inotify_new(AjInotifyHandler handler, gpointer data);
void aj_inotify_free(AjInotify *inotify);

/* Like inotify_add_watch(2) with IN_MASK_ADD. Fails too if the user has no instance left. */
int aj_inotify_add(AjInotify *inotify, const char *path, guint32 events);
void aj_inotify_remove(AjInotify *inotify, int number);

/* Hands one block of waiting events to every module's handler. FALSE if there was none. */
gboolean aj_inotify_deliver(void);
