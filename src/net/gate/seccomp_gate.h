/* The gate that needs no privilege: it takes the caller's socket, and connects it itself. */
#pragma once

#include "jail/seccomp_listener.h"
#include "net/gate/gate.h"

AjGate *aj_seccomp_gate_new(AjSeccompListener *notifier, gboolean shares_host_network);
