/* One connection. One thread checks and rewrites requests, and another copies replies unparsed. */
#pragma once

#include "protocol/keeper_protocol.h"

/* Takes both sockets. Either is -1 if we ran out of descriptors. */
void aj_session_start(const AjKeeperMessage *order, int client, int server);
