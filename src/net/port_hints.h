/* Notices for the summary about ports that the jail's separate loopback made unreachable. */
#pragma once

#include "net/egress.h"

enum {
    /* The kernel assigns higher ports by itself, as to a test's server, so they get no hint. */
    AJ_FIRST_EPHEMERAL_PORT = 32768,
};

/* A bit for each port. All zero to begin with. */
typedef struct {
    guint8 served[AJ_FIRST_EPHEMERAL_PORT / 8];
    guint8 dialled[AJ_FIRST_EPHEMERAL_PORT / 8];
} AjPortHints;

void aj_port_hints_note(AjPortHints *hints, guint16 port, gboolean by_server);

/* Names the jail's unpublished servers, and the host's servers that the jail tried to reach. */
void aj_port_hints_report(const AjPortHints *hints, const AjEgress *egress);
