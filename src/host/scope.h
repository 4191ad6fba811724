/* A delegated scope from `systemd --user`. */
#pragma once

#include <glib.h>

/* Whether it runs, and has its bus. */
gboolean aj_scope_is_offered(void);

/* Moves this process into a new scope, which systemd removes once it is empty. */
gboolean aj_scope_enter(const char *name, GError **error);
