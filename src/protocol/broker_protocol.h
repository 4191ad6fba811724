/* What the supervisor and the broker say to each other. The broker asks; it never judges. */
#pragma once

#include "common/address.h"

enum {
    AJ_BROKER_MAX_ADDRESSES = 16,
    AJ_BROKER_MAX_TEXT = 256,
};

typedef enum {
    /* To the broker. */
    AJ_BROKER_SERVE_DNS, /* The descriptor is the stub's socket. */
    AJ_BROKER_ANSWER,    /* For lookup `id`: one address, or none for "no such name". */
    AJ_BROKER_DIAL,      /* The descriptor is a client: dial the addresses, or else the name. */
    AJ_BROKER_PERMIT,    /* Of the addresses resolved for `id`, those that may be dialled. */
    AJ_BROKER_GREET,     /* The descriptor is a client that takes us for a proxy. */
    AJ_BROKER_FINISH,    /* The jail is gone: deliver what it sent, and close. */

    /* From the broker. */
    AJ_BROKER_READY,      /* It has confined itself. */
    AJ_BROKER_FAILED,     /* It could not; `text` says why. */
    AJ_BROKER_LOOKUP,     /* The jail asks for the name in `text`. */
    AJ_BROKER_WANTS,      /* Such a client, given back, asks for the host in `text`. */
    AJ_BROKER_RESOLVED,   /* The name of connection `id` has these addresses. */
    AJ_BROKER_WRONG_NAME, /* Connection `id` asked its server for `text`, and was cut. */
    AJ_BROKER_CLOSED,     /* Connection `id` is over; `text` says why if it never came up. */
} AjBrokerKind;

typedef struct {
    guint32 kind;
    guint32 id;
    /* In a dial: it may go by proxy. After that: it does, it is permitted to, the proxy failed. */
    guint32 by_proxy;
    guint32 is_plain_request; /* Such a client's first bytes are an HTTP request, and no CONNECT. */
    guint16 port;
    guint16 address_count;
    AjAddress addresses[AJ_BROKER_MAX_ADDRESSES];
    char text[AJ_BROKER_MAX_TEXT];
} AjBrokerMessage;

/* Brings a received message within its bounds, whoever wrote it. */
static inline void aj_broker_message_clamp(AjBrokerMessage *message)
{
    message->address_count = MIN(message->address_count, AJ_BROKER_MAX_ADDRESSES);
    message->text[AJ_BROKER_MAX_TEXT - 1] = '\0';
}
