#include "jail/seccomp_listener.h"

#include <sys/ioctl.h>

#include "common/fd.h"

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

typedef struct {
    int call;
    AjNotified notified;
    gpointer data;
} Route;

struct AjSeccompListener {
    int listener;
    guint watch;
    GArray *routes;
    AjObserve observe;
    gpointer observer;
};

static gboolean on_notification(int listener, GIOCondition condition, gpointer data)
{
    AjSeccompListener *notifier = data;
    struct seccomp_notif request = { 0 };

    /* The kernel says this where a signal came as it waited for its own lock. */
    if (condition == G_IO_ERR)
        return G_SOURCE_CONTINUE;
    if (!(condition & G_IO_IN)) {
        notifier->watch = 0;
        return G_SOURCE_REMOVE;
    }
    /* This fails only where the caller was interrupted or killed meanwhile. */
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0)
        return G_SOURCE_CONTINUE;

    int answer =
        notifier->observe != NULL ? notifier->observe(&request, notifier->observer) : ENOSYS;
    gboolean is_routed = notifier->observe == NULL || answer == AJ_CARRY_ON;

    for (guint i = 0; is_routed && i < notifier->routes->len; i++) {
        const Route *route = &g_array_index(notifier->routes, Route, i);

        if (route->call == request.data.nr) {
            route->notified(&request, route->data);
            return G_SOURCE_CONTINUE;
        }
    }
    aj_seccomp_listener_answer(notifier, request.id, answer);
    return G_SOURCE_CONTINUE;
}

AjSeccompListener *aj_seccomp_listener_new(int listener)
{
    AjSeccompListener *notifier = g_new(AjSeccompListener, 1);

    /* From Linux 6.6, this hands the CPU straight over and back, and wakes no other. */
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);

    *notifier = (AjSeccompListener){
        .listener = listener,
        .watch = aj_fd_watch(listener, G_IO_IN, on_notification, notifier),
        .routes = g_array_new(FALSE, FALSE, sizeof(Route)),
    };
    return notifier;
}

void aj_seccomp_listener_free(AjSeccompListener *notifier)
{
    g_clear_handle_id(&notifier->watch, g_source_remove);
    aj_fd_clear(&notifier->listener);
    g_array_unref(notifier->routes);
    g_free(notifier);
}

void aj_seccomp_listener_route(AjSeccompListener *notifier, int call, AjNotified notified,
                               gpointer data)
{
    Route route = { call, notified, data };

    g_array_append_val(notifier->routes, route);
}

void aj_seccomp_listener_observe(AjSeccompListener *notifier, AjObserve observe, gpointer data)
{
    notifier->observe = observe;
    notifier->observer = data;
}

void aj_seccomp_listener_answer(const AjSeccompListener *notifier, guint64 id, int answer)
{
    struct seccomp_notif_resp response = {
        .id = id,
        .error = answer == AJ_CARRY_ON ? 0 : -answer,
        .flags = answer == AJ_CARRY_ON ? SECCOMP_USER_NOTIF_FLAG_CONTINUE : 0,
    };

    TEMP_FAILURE_RETRY(ioctl(notifier->listener, SECCOMP_IOCTL_NOTIF_SEND, &response));
}

gboolean aj_seccomp_listener_still_waits(const AjSeccompListener *notifier, guint64 id)
{
    return TEMP_FAILURE_RETRY(ioctl(notifier->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &id)) == 0;
}
