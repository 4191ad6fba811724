/* One direction of a connection. It reads only when all that it read before has been written. */
#pragma once

#include "helpers/broker/requests.h"

typedef enum {
    AJ_FLOW_WANTS_READ,
    AJ_FLOW_WANTS_WRITE,
    AJ_FLOW_ENDED,   /* EOF was passed on, or the destination has closed */
    AJ_FLOW_RESET,   /* the source failed */
    AJ_FLOW_REFUSED, /* the client named another server */
} AjFlowState;

typedef struct {
    int from;
    int to;
    AjFlowState state;
    gboolean discards;      /* read and drop: unread bytes would make our close a reset */
    gboolean source_failed; /* a reset follows, once all earlier bytes are sent */
    const char *name;       /* the server name still to be checked, or NULL */
    char *other_name;
    AjRequests requests;

    int pipe[2]; /* held only while bytes wait in it */
    gsize in_pipe;
    GByteArray *buffer; /* used for the name check, and when no pipe is free */
    gsize checked;      /* how much of the buffer the name check is done with */
    gsize released;     /* how much of it may be sent */
    gsize sent;
} AjFlow;

/* A TLS hello and each HTTP request must name the server `name`, unless that is NULL. */
void aj_flow_init(AjFlow *flow, int from, int to, const char *name);
void aj_flow_clear(AjFlow *flow);

/* Queues bytes as if they had been read from the source. */
void aj_flow_preload(AjFlow *flow, const void *data, gsize length);

/* Moves bytes without blocking, for a bounded number of rounds, and updates the state. */
void aj_flow_advance(AjFlow *flow);
