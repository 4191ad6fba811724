/* Runs getaddrinfo() on worker threads. Concurrent lookups of one name are merged. */
#pragma once

#include "protocol/broker_protocol.h"

typedef enum {
    AJ_LOOKUP_PLAIN,
    /* Gives no addresses after a second. Behind a proxy, outside names may never get an answer. */
    AJ_LOOKUP_WITH_TIMEOUT,
    AJ_LOOKUP_OF_PROXY, /* has its own threads, so never waits behind the jail's lookups */
} AjLookupKind;

/* `result` has the id and the addresses. If there are none, its text says why. */
typedef void (*AjResolved)(AjBrokerMessage *result);

/* `done` is not called before this returns. */
void aj_resolver_look_up(guint32 id, const char *name, AjLookupKind kind, AjResolved done);
