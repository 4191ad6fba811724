/* Decides how the jail's DNS queries are answered. */
#pragma once

#include "net/egress.h"
#include "protocol/broker_protocol.h"

/* `asked` is unchecked text. FALSE means "no such name". */
gboolean aj_lookup_address(const AjEgress *egress, const char *asked, gboolean prefers_v6,
                           AjAddress *address);

/* Returns the answer to an AJ_BROKER_LOOKUP. */
AjBrokerMessage aj_lookup_answer(const AjEgress *egress, const AjBrokerMessage *question);
