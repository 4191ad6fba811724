/* The jail's name server. It gets every answer from the supervisor, and never from DNS. */
#pragma once

#include "protocol/broker_protocol.h"
#include "protocol/channel.h"

/* Takes `socket`. */
void aj_dns_stub_start(int socket, AjChannel *supervisor);
void aj_dns_stub_answer(const AjBrokerMessage *answer);
