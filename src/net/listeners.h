/* Asks the kernel whether a TCP server can be reached. A port alone means at 127.0.0.1 or ::1. */
#pragma once

#include "common/address.h"

/* Returns a socket that answers for the network namespace that it was opened in, or -1. */
int aj_listeners_open(void);

gboolean aj_listeners_have(int listeners, guint16 port);
gboolean aj_listeners_have_at(int listeners, const AjEndpoint *endpoint);

gboolean aj_host_listens(guint16 port);
gboolean aj_host_listens_at(const AjEndpoint *endpoint);

/* FALSE if the kernel lacks its tcp_diag module. The functions above then find nothing. */
gboolean aj_listeners_can_be_found(void);
