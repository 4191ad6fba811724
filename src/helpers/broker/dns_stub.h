/* The jail's name server. The supervisor decides how each query is answered. */
#pragma once

#include "protocol/broker_protocol.h"
#include "protocol/channel.h"

/* Takes `socket`. */
void aj_dns_stub_start(int socket, AjChannel *supervisor);
void aj_dns_stub_answer(const AjBrokerMessage *answer);
