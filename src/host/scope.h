/* A delegated scope from `systemd --user`. */
#pragma once

#include <glib.h>

/* Whether `systemd --user` and its bus are running. */
gboolean aj_scope_is_offered(void);

/* Moves this process into a new scope, which systemd removes once it is empty. */
gboolean aj_scope_enter(const char *name, GError **error);
