/* The gate that needs no privilege: it takes the caller's socket, and connects it itself. */
#pragma once

#include "jail/seccomp_listener.h"
#include "net/gate/gate.h"

/* With `shares_host_network`, Landlock refuses every connect() that the jail makes itself. */
AjGate *aj_seccomp_gate_new(AjSeccompListener *listener, gboolean shares_host_network);
