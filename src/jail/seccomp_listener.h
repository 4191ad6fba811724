/* The jail's one seccomp listener, shared by the network gate, command rules and refusals. */
#pragma once

#include <glib.h>
#include <linux/seccomp.h>

enum {
    /* As an answer: let the kernel carry the call out. */
    AJ_CARRY_ON = -1,
};

typedef struct AjSeccompListener AjSeccompListener;

/* The function must answer the request, now or later. */
typedef void (*AjNotified)(const struct seccomp_notif *request, gpointer data);

/* Takes `listener`. */
AjSeccompListener *aj_seccomp_listener_new(int listener);
void aj_seccomp_listener_free(AjSeccompListener *self);

void aj_seccomp_listener_route(AjSeccompListener *self, int call, AjNotified notified,
                               gpointer data);

/* Sees each request, and returns the answer. After AJ_CARRY_ON a route, if any, decides. */
typedef int (*AjObserve)(const struct seccomp_notif *request, gpointer data);
void aj_seccomp_listener_observe(AjSeccompListener *self, AjObserve observe, gpointer data);

/* Comes before the observer and the routes, which see a request only after AJ_CARRY_ON. */
void aj_seccomp_listener_screen(AjSeccompListener *self, AjObserve screen, gpointer data);

/* `answer` is AJ_CARRY_ON, 0 or an errno. */
void aj_seccomp_listener_answer(const AjSeccompListener *self, guint64 id, int answer);

/* Returns FALSE if the caller has gone, in which case its pid may be another process's by now. */
gboolean aj_seccomp_listener_still_waits(const AjSeccompListener *self, guint64 id);
