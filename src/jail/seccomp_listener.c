#include "jail/seccomp_listener.h"

#include <linux/sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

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
    gpointer observe_data;
    AjObserve screen;
    gpointer screen_data;
};

static gboolean on_notification(int listener, GIOCondition condition, gpointer data)
{
    AjSeccompListener *self = data;
    struct seccomp_notif request = { 0 };

    /* The kernel reports an error if a signal came while it waited for the listener's lock. */
    if (condition == G_IO_ERR)
        return G_SOURCE_CONTINUE;
    if (!(condition & G_IO_IN)) {
        self->watch = 0;
        return G_SOURCE_REMOVE;
    }
    /* This fails only where the caller was interrupted or killed meanwhile. */
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0)
        return G_SOURCE_CONTINUE;

    int refusal = self->screen != NULL ? self->screen(&request, self->screen_data) : ENOSYS;
    if (refusal != AJ_CARRY_ON) {
        aj_seccomp_listener_answer(self, request.id, refusal);
        return G_SOURCE_CONTINUE;
    }

    int answer = self->observe != NULL ? self->observe(&request, self->observe_data) : ENOSYS;
    gboolean is_routed = self->observe == NULL || answer == AJ_CARRY_ON;

    for (guint i = 0; is_routed && i < self->routes->len; i++) {
        const Route *route = &g_array_index(self->routes, Route, i);

        if (route->call == request.data.nr) {
            route->notified(&request, route->data);
            return G_SOURCE_CONTINUE;
        }
    }
    aj_seccomp_listener_answer(self, request.id, answer);
    return G_SOURCE_CONTINUE;
}

/*
 * A signal can interrupt a call until we have received it. From Linux 6.12, a process that asks for
 * short time slices runs as soon as it is woken, which leaves a signal little time.
 */
static void ask_for_short_slices(void)
{
    /* The kernel's struct sched_attr, whose header conflicts with that of older C libraries. */
    struct {
        guint32 size, policy;
        guint64 flags;
        gint32 nice;
        guint32 priority;
        guint64 slice_ns, deadline, period;
    } attributes = { 0 };

    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) < 0 ||
        attributes.policy != SCHED_NORMAL)
        return;
    attributes.flags = SCHED_FLAG_RESET_ON_FORK;
    attributes.slice_ns = 100000;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

AjSeccompListener *aj_seccomp_listener_new(int listener)
{
    AjSeccompListener *self = g_new(AjSeccompListener, 1);

    /* From Linux 6.6, this runs us on the caller's CPU, which saves waking another. */
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
    ask_for_short_slices();

    *self = (AjSeccompListener){
        .listener = listener,
        .watch = aj_fd_watch(listener, G_IO_IN, on_notification, self),
        .routes = g_array_new(FALSE, FALSE, sizeof(Route)),
    };
    return self;
}

void aj_seccomp_listener_free(AjSeccompListener *self)
{
    g_clear_handle_id(&self->watch, g_source_remove);
    aj_fd_clear(&self->listener);
    g_array_unref(self->routes);
    g_free(self);
}

void aj_seccomp_listener_route(AjSeccompListener *self, int call, AjNotified notified,
                               gpointer data)
{
    Route route = { call, notified, data };

    g_array_append_val(self->routes, route);
}

void aj_seccomp_listener_observe(AjSeccompListener *self, AjObserve observe, gpointer data)
{
    self->observe = observe;
    self->observe_data = data;
}

void aj_seccomp_listener_screen(AjSeccompListener *self, AjObserve screen, gpointer data)
{
    self->screen = screen;
    self->screen_data = data;
}

void aj_seccomp_listener_answer(const AjSeccompListener *self, guint64 id, int answer)
{
    struct seccomp_notif_resp response = {
        .id = id,
        .error = answer == AJ_CARRY_ON ? 0 : -answer,
        .flags = answer == AJ_CARRY_ON ? SECCOMP_USER_NOTIF_FLAG_CONTINUE : 0,
    };

    TEMP_FAILURE_RETRY(ioctl(self->listener, SECCOMP_IOCTL_NOTIF_SEND, &response));
}

gboolean aj_seccomp_listener_still_waits(const AjSeccompListener *self, guint64 id)
{
    return TEMP_FAILURE_RETRY(ioctl(self->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &id)) == 0;
}
