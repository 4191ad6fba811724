/* Polls sockets with epoll. The main loop's own poll() takes time for every idle connection. */
#pragma once

#include <glib.h>
#include <sys/epoll.h>

typedef struct AjPoller AjPoller;
struct AjPoller {
    int fd;
    void (*ready)(AjPoller *poller); /* may free any poller */
    gpointer data;
    guint32 events;
};

gboolean aj_poller_init(GError **error);

/* Sets the events to wait for. Set them to 0 before freeing the poller. */
gboolean aj_poller_set(AjPoller *poller, guint32 events);
