/* The host's own name lookup, off the main thread. Equal lookups are merged. */
#pragma once

#include "protocol/broker_protocol.h"

typedef enum {
    AJ_LOOKUP_PLAIN,
    /* Behind a proxy, an outside name may never get an answer. After a second's try it has none. */
    AJ_LOOKUP_IMPATIENT,
    AJ_LOOKUP_OF_PROXY, /* It never waits behind the jail's. */
} AjLookupKind;

/* `result` has the id and the addresses; where there are none, its text says why. */
typedef void (*AjResolved)(AjBrokerMessage *result);

/* `done` never comes before this returns. */
void aj_resolver_look_up(guint32 id, const char *name, AjLookupKind kind, AjResolved done);
