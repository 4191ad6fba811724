#include "helpers/broker/poller.h"

#include "common/error.h"
#include "common/fd.h"

enum {
    EVENTS_PER_TURN = 64,
};

static int epoll = -1;

/* Takes one event at a time, since a callback may free the poller of a later event. */
static gboolean on_events(int fd, GIOCondition condition, gpointer unused)
{
    struct epoll_event event;

    (void)condition, (void)unused;
    for (int i = 0; i < EVENTS_PER_TURN && epoll_wait(fd, &event, 1, 0) == 1; i++) {
        AjPoller *poller = event.data.ptr;

        poller->ready(poller);
    }
    return G_SOURCE_CONTINUE;
}

gboolean aj_poller_init(GError **error)
{
    epoll = epoll_create1(EPOLL_CLOEXEC);
    if (epoll < 0)
        return aj_fail_errno(error, "cannot make an epoll descriptor");
    aj_fd_watch(epoll, G_IO_IN, on_events, NULL);
    return TRUE;
}

gboolean aj_poller_set(AjPoller *poller, guint32 events)
{
    struct epoll_event event = { .events = events, .data.ptr = poller };
    int change = events == 0 ? EPOLL_CTL_DEL : poller->events == 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;

    if (events != poller->events && epoll_ctl(epoll, change, poller->fd, &event) < 0)
        return FALSE;
    poller->events = events;
    return TRUE;
}
