/* Messages between the supervisor and the broker. Only the supervisor decides what is allowed. */
#pragma once

#include "common/address.h"

enum {
    AJ_BROKER_MAX_ADDRESSES = 16,
    AJ_BROKER_MAX_TEXT = 256,
};

typedef enum {
    /* To the broker. */
    AJ_BROKER_SERVE_DNS,   /* The descriptor is the stub's socket. */
    AJ_BROKER_ANSWER,      /* For lookup `id`: one address, or none for "no such name". */
    AJ_BROKER_FORWARD,     /* For lookup `id`: ask the name server about the name in `text`. */
    AJ_BROKER_REFUSE,      /* For lookup `id`: no name server may be asked. */
    AJ_BROKER_DIAL,        /* Connect the client in the descriptor to these addresses or name. */
    AJ_BROKER_PERMIT,      /* Which of the addresses resolved for `id` may be dialled. */
    AJ_BROKER_SERVE_PROXY, /* Read the proxy request of the client in the descriptor. */
    AJ_BROKER_FINISH,      /* The jail has ended. Deliver what it sent, and close. */
    AJ_BROKER_CUT,         /* Reset both sides of connection `id`. */

    /* From the broker. */
    AJ_BROKER_READY,      /* The broker has confined itself. */
    AJ_BROKER_FAILED,     /* The broker could not start. `text` says why. */
    AJ_BROKER_LOOKUP,     /* The jail asks for a `record_type` of the name in `text`. */
    AJ_BROKER_TARGET,     /* Returns a proxy client, which asks for the host in `text`. */
    AJ_BROKER_RESOLVED,   /* The name of connection `id` has these addresses. */
    AJ_BROKER_WRONG_NAME, /* Connection `id` was cut: it asked its server for `text`. */
    AJ_BROKER_CLOSED,     /* Connection `id` has ended. `text` says why, if it failed. */
} AjBrokerKind;

typedef struct {
    guint32 kind;
    guint32 id;
    /*
     * DIAL: may use the proxy. RESOLVED: will use it. PERMIT: is allowed to. CLOSED: the proxy
     * failed.
     */
    guint32 by_proxy;
    guint32 is_plain_request; /* The proxy client sent a plain HTTP request, and no CONNECT. */
    guint32 record_type;
    guint16 port;
    guint16 address_count;
    AjAddress addresses[AJ_BROKER_MAX_ADDRESSES];
    char text[AJ_BROKER_MAX_TEXT];
} AjBrokerMessage;

/* Bounds the count and ends the text. Call it on every message received. */
static inline void aj_broker_message_clamp(AjBrokerMessage *message)
{
    message->address_count = MIN(message->address_count, AJ_BROKER_MAX_ADDRESSES);
    message->text[AJ_BROKER_MAX_TEXT - 1] = '\0';
}
