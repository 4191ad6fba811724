/* What the summary says of the jail's having a loopback of its own. */
#pragma once

#include "decide/summary.h"
#include "net/ports.h"

enum {
    /* From here on the kernel hands ports out by itself, as to a test's server. */
    AJ_FIRST_PASSING_PORT = 32768,
};

/* A bit for each port. All zero to begin with. */
typedef struct {
    guint8 served[AJ_FIRST_PASSING_PORT / 8];
    guint8 dialled[AJ_FIRST_PASSING_PORT / 8];
} AjPortHints;

void aj_port_hints_note(AjPortHints *hints, guint16 port, gboolean by_server);

/* Names the servers that were not published, and the host's that the jail tried to reach. */
void aj_port_hints_give(const AjPortHints *hints, const AjPolicy *policy, const AjPorts *ports,
                        AjSummary *summary);
