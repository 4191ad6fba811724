/* Where no gate can lead a port of localhost to the host, a listener in the jail takes that port.
 */
#pragma once

#include "net/acceptor.h"
#include "net/egress.h"

typedef struct {
    GPtrArray *acceptors;
    const int *namespace; /* the jail's network */
    AjAccepted accepted;
    gpointer data;
} AjForwarders;

/* Opens the listeners that the present rules need, and closes the others. */
gboolean aj_forwarders_match(const AjForwarders *forwarders, const AjEgress *egress,
                             GError **error);
