/* With gate = proxy: reads where a client wants to go, and gives it back to the supervisor. */
#pragma once

#include "protocol/channel.h"

/* Takes `client`. */
void aj_proxy_server_open(int client, AjChannel *supervisor);
