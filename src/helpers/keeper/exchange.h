/*
 * A request and its reply in HTTP/2: a stream on each side. Data is acknowledged to its sender only
 * once it has been passed on, so flow control bounds what the keeper holds.
 */
#pragma once

#include <nghttp2/nghttp2.h>

#include "helpers/keeper/admission.h"

enum {
    AJ_CLIENT,
    AJ_SERVER,
    AJ_SIDES
};

/* What the exchanges of one connection share. */
typedef struct {
    AjSession *session;
    nghttp2_session *peers[AJ_SIDES]; /* the server's is NULL once it has ended */
    GPtrArray *exchanges;             /* each removes itself when both its streams are closed */
    int wake;                         /* the eventfd that verdicts raise */
} AjExchanges;

typedef struct AjExchange AjExchange;

/* `id` is the client's stream. */
AjExchange *aj_exchange_new(AjExchanges *all, gint32 id);

/* These tell of what `side` has sent. FALSE if that is too much to hold. */
gboolean aj_exchange_add_field(AjExchange *exchange, int side, const guint8 *name,
                               const guint8 *value);
void aj_exchange_end_fields(AjExchange *exchange, int side, gboolean ends_stream);
gboolean aj_exchange_add_data(AjExchange *exchange, int side, const guint8 *data, gsize length);
void aj_exchange_end_data(AjExchange *exchange, int side);

/* Sends or refuses the request, if its verdict has come. */
void aj_exchange_advance(AjExchange *exchange);

/* The stream of `side` has closed, if it was open. This may free the exchange. */
void aj_exchange_close(AjExchange *exchange, int side, guint32 code);
