/* The jail's one seccomp listener, which the network gate and the command rules share. */
#pragma once

#include <glib.h>
#include <linux/seccomp.h>

enum {
    /* As an answer: let the kernel carry the call out. */
    AJ_CARRY_ON = -1,
};

typedef struct AjSeccompListener AjSeccompListener;

/* It must answer the request, now or later. */
typedef void (*AjNotified)(const struct seccomp_notif *request, gpointer data);

/* Takes `listener`. */
AjSeccompListener *aj_seccomp_listener_new(int listener);
void aj_seccomp_listener_free(AjSeccompListener *notifier);

void aj_seccomp_listener_route(AjSeccompListener *notifier, int call, AjNotified notified,
                               gpointer data);

/* It sees each request first, and gives the answer. AJ_CARRY_ON leaves that to a route, if any. */
typedef int (*AjObserve)(const struct seccomp_notif *request, gpointer data);
void aj_seccomp_listener_observe(AjSeccompListener *notifier, AjObserve observe, gpointer data);

/* `answer` is AJ_CARRY_ON, 0 or an errno. */
void aj_seccomp_listener_answer(const AjSeccompListener *notifier, guint64 id, int answer);

/* FALSE where the caller has gone, and its number may be another process's by now. */
gboolean aj_seccomp_listener_still_waits(const AjSeccompListener *notifier, guint64 id);
