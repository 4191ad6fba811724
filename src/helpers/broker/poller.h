/* epoll under the main loop, whose own poll() would cost time for every idle connection. */
#pragma once

#include <glib.h>
#include <sys/epoll.h>

typedef struct AjPoller AjPoller;
struct AjPoller {
    int fd;
    void (*ready)(AjPoller *watch); /* may free any watch */
    gpointer data;
    guint32 events;
};

gboolean aj_poller_init(GError **error);

/* 0 takes it out altogether, as it must be before it is freed. */
gboolean aj_poller_set(AjPoller *watch, guint32 events);
