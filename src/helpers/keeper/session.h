/* One connection: its two sides, their TLS, and the choice of HTTP's version. */
#pragma once

#include "helpers/keeper/stream.h"
#include "protocol/keeper_protocol.h"

typedef struct {
    AjKeeperMessage order;
    AjStream client;
    AjStream server;
    GError *server_error; /* why TLS with the server failed */
} AjSession;

/* Takes both sockets. Either is -1 if we ran out of descriptors. */
void aj_session_start(const AjKeeperMessage *order, int client, int server);

/* Starts TLS with the server if the client uses TLS. Only the first call tries. */
gboolean aj_session_connect(AjSession *session, AjProtocols offer);
