/* Publishes the jail's servers on the host's loopback. The bytes are copied and never parsed. */
#pragma once

#include "plan/run_context.h"

typedef struct AjPorts AjPorts;

/* Binds the host's ports. *namespace, the jail's network, is not read before the main loop. */
AjPorts *aj_ports_new(const AjRunContext *run, const int *namespace, GError **error);

/* Delivers what the jail last sent, and then closes the ports. */
void aj_ports_free(AjPorts *ports);

/* Publishes a port under its own number for this long. */
gboolean aj_ports_open_briefly(AjPorts *ports, guint16 port, guint seconds, GError **error);

/* Whether this port of the jail is published, or ever was. */
gboolean aj_ports_was_open(const AjPorts *ports, guint16 port);
