/* One connection. A thread reads, judges and rewrites requests; a second copies replies unread. */
#pragma once

#include "protocol/keeper_protocol.h"

/* Takes both sockets, either of which may be -1 where descriptors ran out. */
void aj_session_start(const AjKeeperMessage *order, int client, int server);
