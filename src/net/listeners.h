/* Asks the kernel whether a TCP server can be reached. A port alone means at 127.0.0.1 or ::1. */
#pragma once

#include "common/address.h"

/* Returns a socket that answers for the network namespace that it was opened in, or -1. */
int aj_listeners_open(void);

gboolean aj_listeners_have(int listeners, guint16 port);
gboolean aj_listeners_have_at(int listeners, const AjEndpoint *endpoint);

gboolean aj_host_listens(guint16 port);

/*
 * Whether this loopback address leads to the host's server at localhost, which the broker dials.
 * One such as 127.0.1.1 does only if that server listens on all addresses.
 */
gboolean aj_host_serves(const AjEndpoint *dialled);

/* FALSE if the kernel lacks its tcp_diag module. The functions above then find nothing. */
gboolean aj_listeners_can_be_found(void);
