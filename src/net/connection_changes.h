/* Applies a change of the [network] rules to the connections in progress. */
#pragma once

#include "net/broker_link.h"

/* Cuts the connections that are no longer allowed, and ends the questions that a rule answers. */
void aj_connections_follow(AjEgress *egress, AjBrokerLink *broker);

/* Whether a connection to a host that `revoked` names is open because of an answer. */
gboolean aj_connections_use_answer(const AjEgress *egress, const AjRule *revoked);
