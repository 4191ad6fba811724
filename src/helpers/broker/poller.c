#include "helpers/broker/poller.h"

#include "common/error.h"
#include "common/fd.h"

enum {
    EVENTS_PER_TURN = 64,
};

static int poller = -1;

/* One at a time: a batch could hold a watch that an earlier callback has freed. */
static gboolean on_events(int fd, GIOCondition condition, gpointer unused)
{
    struct epoll_event event;

    (void)condition, (void)unused;
    for (int i = 0; i < EVENTS_PER_TURN && epoll_wait(fd, &event, 1, 0) == 1; i++) {
        AjPoller *watch = event.data.ptr;

        watch->ready(watch);
    }
    return G_SOURCE_CONTINUE;
}

gboolean aj_poller_init(GError **error)
{
    poller = epoll_create1(EPOLL_CLOEXEC);
    if (poller < 0)
        return aj_fail_errno(error, "cannot make an epoll descriptor");
    aj_fd_watch(poller, G_IO_IN, on_events, NULL);
    return TRUE;
}

gboolean aj_poller_set(AjPoller *watch, guint32 events)
{
    struct epoll_event event = { .events = events, .data.ptr = watch };
    int change = events == 0 ? EPOLL_CTL_DEL : watch->events == 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;

    if (events != watch->events && epoll_ctl(poller, change, watch->fd, &event) < 0)
        return FALSE;
    watch->events = events;
    return TRUE;
}
