/* The steps of a connection: resolve its name, ask which addresses are allowed, connect, relay. */
#pragma once

#include "protocol/broker_protocol.h"
#include "protocol/channel.h"

void aj_connections_init(AjChannel *supervisor);

/* Takes `client`, which is -1 if we ran out of descriptors. */
void aj_connection_open(AjBrokerMessage *order, int client);
void aj_connection_permit(const AjBrokerMessage *order);
void aj_connection_cut(guint32 id);

/* Called when the jail has ended. Each connection closes once its client's bytes are sent. */
void aj_connections_finish(void);
