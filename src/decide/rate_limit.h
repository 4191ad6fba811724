/* A token bucket, for actions that take the user's attention. */
#pragma once

#include <glib.h>

/* Allows `burst` actions at once, and then one every five seconds. *clock starts at 0. */
static inline gboolean aj_rate_limit_take(gint64 *clock, guint burst)
{
    const gint64 interval = (gint64)5 * G_USEC_PER_SEC;
    gint64 now = g_get_monotonic_time();
    gint64 next = MAX(*clock, now) + interval;

    if (next > now + burst * interval)
        return FALSE;
    *clock = next;
    return TRUE;
}
