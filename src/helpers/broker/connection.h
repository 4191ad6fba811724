/* The life of each connection: resolve, have the addresses judged, dial, relay. */
#pragma once

#include "protocol/broker_protocol.h"
#include "protocol/channel.h"

void aj_connections_init(AjChannel *supervisor);

/* Takes `client`, which may be -1 where descriptors ran out. */
void aj_connection_open(AjBrokerMessage *order, int client);
void aj_connection_permit(const AjBrokerMessage *order);

/* From now on a connection is over once all that its client sent has been passed on. */
void aj_connections_finish(void);
