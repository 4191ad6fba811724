/* One direction of a connection. It reads only when all that it read before has been written. */
#pragma once

#include <glib.h>

typedef enum {
    AJ_FLOW_WANTS_READ,
    AJ_FLOW_WANTS_WRITE,
    AJ_FLOW_ENDED,   /* the end has been passed on, or nobody is left to take the bytes */
    AJ_FLOW_RESET,   /* the source failed */
    AJ_FLOW_REFUSED, /* the opening named another server */
} AjFlowState;

typedef struct {
    int from;
    int to;
    AjFlowState state;
    gboolean discards;      /* bytes that were left unread would turn our close into a reset */
    gboolean source_failed; /* the reset waits until all that came before it has been sent */
    const char *name;       /* the opening is still to be checked against it */
    char *other_name;

    int pipe[2]; /* held only while bytes wait in it */
    gsize in_pipe;
    GByteArray *buffer; /* for the opening, and where no pipe is to be had */
    gsize released;
    gsize sent;
} AjFlow;

/* `name` may be NULL. */
void aj_flow_init(AjFlow *flow, int from, int to, const char *name);
void aj_flow_clear(AjFlow *flow);

/* Has it begin with these bytes, as if it had read them. */
void aj_flow_preload(AjFlow *flow, const void *data, gsize length);

/* Moves what it can without waiting, up to a fair share, and updates the state. */
void aj_flow_advance(AjFlow *flow);
