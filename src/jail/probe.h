/* Finds out what this machine lets a jail do, by trying it in a child process. */
#pragma once

#include <glib.h>

/* Makes a jail's namespaces, and mounts a root and a /proc in them. */
gboolean aj_probe_mounts(GError **error);

static inline gboolean aj_probe_has_namespaces(void)
{
    return aj_probe_mounts(NULL);
}

/* Loads the default seccomp filters, with or without a listener, and checks that they work. */
gboolean aj_probe_filters(gboolean with_listener, GError **error);

/* Starts agentjail-init with no walls, and checks that it speaks our version. */
gboolean aj_probe_init(GError **error);

/* Whether a filter around agentjail holds the only seccomp listener. If so, sets `cause`. */
gboolean aj_probe_listener_is_taken(GError **cause);
