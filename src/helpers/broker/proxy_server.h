/*
 * For gate = proxy: reads which host a client asks for, and returns the client to the supervisor.
 */
#pragma once

#include "protocol/channel.h"

/* Takes `client`. */
void aj_proxy_server_open(int client, AjChannel *supervisor);
