/* Asks the kernel whether a TCP server can be reached at 127.0.0.1 or ::1. */
#pragma once

#include <glib.h>

/* Returns a socket that answers for the network namespace that it was opened in, or -1. */
int aj_listeners_open(void);

gboolean aj_listeners_have(int listeners, guint16 port);

gboolean aj_host_listens(guint16 port);

/* FALSE if the kernel lacks its tcp_diag module. The functions above then find nothing. */
gboolean aj_listeners_can_be_found(void);
