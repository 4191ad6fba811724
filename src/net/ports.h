/* Servers in the jail, on the host's loopback. The bytes are copied, and never looked at. */
#pragma once

#include "policy/policy.h"

typedef struct AjPorts AjPorts;

/* Takes the host's ports. *namespace, the jail's network, is not needed before the main loop. */
AjPorts *aj_ports_new(const AjPolicy *policy, const int *namespace, GError **error);

/* It passes on what the jail has last sent. */
void aj_ports_free(AjPorts *ports);

/* Publishes a port under its own number for this long. */
gboolean aj_ports_open_briefly(AjPorts *ports, guint16 port, guint seconds, GError **error);

/* Whether this port of the jail is published, or ever was. */
gboolean aj_ports_was_open(const AjPorts *ports, guint16 port);
