/* Follows a client's plain HTTP/1 requests, so that the server name of each one is checked. */
#pragma once

#include "helpers/broker/server_name.h"

typedef enum {
    AJ_PART_HEAD,
    AJ_PART_CHUNK_SIZE,
    AJ_PART_CHUNK_END,
    AJ_PART_TRAILER,
    AJ_PART_OTHER, /* TLS, a WebSocket or another protocol, in which nothing more is checked */
} AjRequestPart;

/* Starts as zeros. */
typedef struct {
    guint64 body_left; /* the bytes that come before `next` */
    AjRequestPart next;
} AjRequests;

/*
 * Checks `data`, and sets *used to the number of bytes that have passed. The verdict is about the
 * rest, with which the next call's data must start.
 */
AjServerNameCheck aj_requests_inspect(AjRequests *requests, const guint8 *data, gsize length,
                                      const char *name, gsize *used, char **other);
