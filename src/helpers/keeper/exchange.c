#include "helpers/keeper/exchange.h"

enum {
    /* With its header, such a frame fills one TLS record. */
    MAX_DATA_FRAME = 16384 - 9,
    /* HTTP/2 counts this much for each field besides its text. */
    FIELD_OVERHEAD = 32,
    MAX_FIELD_BYTES = 4 * AJ_ADMISSION_MAX_HEAD,
    /* For all connections together, since the jail's memory limit does not cover the keeper. */
    MAX_HELD_BYTES = 256 * 1024 * 1024,
};

/* One side's stream, and what that side has sent on it. */
typedef struct {
    gint32 id;         /* 0 unless the stream is open */
    GPtrArray *fields; /* names and values in turn: the head, and later the trailers */
    gsize field_bytes;
    GString *data;
    gsize passed; /* how much of `data` has gone to the other side */
    gboolean has_head;
    gboolean has_ended;
} Half;

struct AjExchange {
    AjExchanges *all;
    Half halves[AJ_SIDES];
    AjAdmission admission;
    gboolean is_settled; /* the request was sent, refused or cancelled */
    guint32 failure;     /* the error code with which the server cut its reply short */
    gint held_bytes;
};

static gint all_held_bytes; /* atomic */

/* Counts memory until the exchange ends. FALSE if the keeper then holds too much. */
static gboolean hold(AjExchange *exchange, gsize size)
{
    exchange->held_bytes += (gint)size;
    return g_atomic_int_add(&all_held_bytes, (gint)size) + size <= MAX_HELD_BYTES || size == 0;
}

AjExchange *aj_exchange_new(AjExchanges *all, gint32 id)
{
    AjExchange *exchange = g_new0(AjExchange, 1);

    exchange->all = all;
    exchange->halves[AJ_CLIENT].id = id;
    for (int side = 0; side < AJ_SIDES; side++) {
        exchange->halves[side].fields = g_ptr_array_new_with_free_func(g_free);
        exchange->halves[side].data = g_string_new(NULL);
    }
    g_ptr_array_add(all->exchanges, exchange);
    return exchange;
}

/* Forgets the next `length` bytes from `side`, and lets it send as many more. */
static void consume(AjExchange *exchange, int side, gsize length)
{
    nghttp2_session *peer = exchange->all->peers[side];
    Half *half = &exchange->halves[side];

    half->passed += length;
    if (half->passed > half->data->len / 2) {
        g_string_erase(half->data, 0, (gssize)half->passed);
        half->passed = 0;
    }
    /* The keeper's own reply counts against no window. */
    if (peer == NULL || (side == AJ_SERVER && exchange->admission.state != AJ_ADMISSION_ALLOWED))
        return;
    nghttp2_session_consume_connection(peer, length);
    if (half->id != 0)
        nghttp2_session_consume_stream(peer, half->id, length);
}

static void discard(AjExchange *exchange, int side)
{
    consume(exchange, side, exchange->halves[side].data->len - exchange->halves[side].passed);
}

static void reset(const AjExchange *exchange, int side, guint32 code)
{
    if (exchange->halves[side].id != 0 && exchange->all->peers[side] != NULL)
        nghttp2_submit_rst_stream(exchange->all->peers[side], 0, exchange->halves[side].id, code);
}

static void add_pair(GArray *pairs, const char *name, const char *value)
{
    nghttp2_nv pair = { (guint8 *)name, (guint8 *)value, strlen(name), strlen(value), 0 };

    g_array_append_val(pairs, pair);
}

static GArray *list_pairs(const GPtrArray *fields)
{
    GArray *pairs = g_array_new(FALSE, FALSE, sizeof(nghttp2_nv));

    for (guint i = 0; i < fields->len; i += 2)
        add_pair(pairs, fields->pdata[i], fields->pdata[i + 1]);
    return pairs;
}

/* nghttp2 calls this for the next DATA frame to `peer`. */
static ssize_t pass_data(nghttp2_session *peer, gint32 id, guint8 *buffer, size_t room,
                         guint32 *flags, nghttp2_data_source *source, G_GNUC_UNUSED void *unused)
{
    AjExchange *exchange = source->ptr;
    int side = peer == exchange->all->peers[AJ_CLIENT] ? AJ_SERVER : AJ_CLIENT;
    const Half *from = &exchange->halves[side];
    gsize left = from->data->len - from->passed;
    gsize length = MIN(left, MIN(room, MAX_DATA_FRAME));

    if (left == 0 && !from->has_ended) {
        if (side == AJ_SERVER && from->id == 0)
            reset(exchange, AJ_CLIENT, exchange->failure);
        return NGHTTP2_ERR_DEFERRED;
    }

    memcpy(buffer, from->data->str + from->passed, length);
    consume(exchange, side, length);
    if (length == left && from->has_ended)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (length == left && from->has_ended && from->fields->len > 0) {
        g_autoptr(GArray) trailers = list_pairs(from->fields);

        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        if (nghttp2_submit_trailer(peer, id, (nghttp2_nv *)trailers->data, trailers->len) < 0)
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return (ssize_t)length;
}

/* Tells the other side's stream that `side` has more for it. */
static void offer_data(AjExchange *exchange, int side)
{
    gint32 id = exchange->halves[!side].id;

    if (id != 0)
        nghttp2_session_resume_data(exchange->all->peers[!side], id);
    else if (exchange->is_settled)
        discard(exchange, side);
}

static void send_reply(AjExchange *exchange, const GArray *pairs, gboolean has_body)
{
    nghttp2_data_provider body = { { .ptr = exchange }, pass_data };

    exchange->halves[AJ_SERVER].has_head = TRUE;
    if (nghttp2_submit_response(exchange->all->peers[AJ_CLIENT], exchange->halves[AJ_CLIENT].id,
                                (nghttp2_nv *)pairs->data, pairs->len, has_body ? &body : NULL) < 0)
        reset(exchange, AJ_CLIENT, NGHTTP2_INTERNAL_ERROR);
}

static void send_refusal(AjExchange *exchange)
{
    const AjAdmission *admission = &exchange->admission;
    g_autoptr(GArray) pairs = g_array_new(FALSE, FALSE, sizeof(nghttp2_nv));
    g_autofree char *status = g_strndup(admission->status, 3);

    add_pair(pairs, ":status", status);
    add_pair(pairs, "content-type", admission->type);
    g_string_append(exchange->halves[AJ_SERVER].data, admission->refusal);
    exchange->halves[AJ_SERVER].has_ended = TRUE;
    send_reply(exchange, pairs, g_strcmp0(admission->request.method, "HEAD") != 0);
}

static void send_request(AjExchange *exchange)
{
    const AjHttpRequest *request = &exchange->admission.request;
    nghttp2_session *server = exchange->all->peers[AJ_SERVER];
    const Half *client = &exchange->halves[AJ_CLIENT];
    g_autoptr(GArray) pairs = g_array_new(FALSE, FALSE, sizeof(nghttp2_nv));
    g_autofree char *target = g_strconcat(request->path, request->query, NULL);
    nghttp2_data_provider body = { { .ptr = exchange }, pass_data };
    const char *host;

    aj_http_find_header(request, "host", &host);
    add_pair(pairs, ":method", request->method);
    add_pair(pairs, ":scheme", exchange->all->session->server.tls != NULL ? "https" : "http");
    add_pair(pairs, ":authority", host);
    add_pair(pairs, ":path", target);
    for (guint i = 0; i < request->names->len; i++)
        if (!aj_http_header_is(request, i, "host"))
            add_pair(pairs, request->names->pdata[i], request->values->pdata[i]);

    gboolean has_body = !client->has_ended || client->data->len > 0;
    gint32 id = server == NULL
                    ? -1
                    : nghttp2_submit_request(server, NULL, (nghttp2_nv *)pairs->data, pairs->len,
                                             has_body ? &body : NULL, exchange);
    if (id > 0)
        exchange->halves[AJ_SERVER].id = id;
    else
        reset(exchange, AJ_CLIENT, NGHTTP2_REFUSED_STREAM); /* The client may safely try again. */
}

void aj_exchange_advance(AjExchange *exchange)
{
    AjAdmission *admission = &exchange->admission;
    const Half *client = &exchange->halves[AJ_CLIENT];

    if (exchange->is_settled)
        return;
    if (admission->state == AJ_ADMISSION_WAITS)
        aj_admission_take_verdict(admission, FALSE);
    if (admission->state == AJ_ADMISSION_NEEDS_BODY &&
        (client->has_ended || client->data->len >= AJ_ADMISSION_MAX_BODY))
        aj_admission_take_body(admission, client->data);
    if (admission->state == AJ_ADMISSION_NEEDS_BODY &&
        aj_http_take_expectation(&admission->request))
        nghttp2_submit_headers(exchange->all->peers[AJ_CLIENT], 0, client->id, NULL,
                               &(nghttp2_nv){ (guint8 *)":status", (guint8 *)"100", 7, 3, 0 }, 1,
                               NULL);
    if (admission->state < AJ_ADMISSION_ALLOWED)
        return;

    exchange->is_settled = TRUE;
    (admission->state == AJ_ADMISSION_ALLOWED ? send_request : send_refusal)(exchange);
    offer_data(exchange, AJ_CLIENT);
}

/*
 * Spells the request's head in HTTP/1, so that one parser checks both versions. nghttp2 has refused
 * any field with a CR, an LF or a NUL, and any pseudo-header that is repeated.
 */
static GString *spell_head(const GPtrArray *fields)
{
    g_autoptr(GString) headers = g_string_new(NULL);
    GString *head = g_string_new(NULL);
    const char *method = "";
    const char *path = "";
    const char *authority = NULL;

    for (guint i = 0; i < fields->len; i += 2) {
        const char *name = fields->pdata[i];
        const char *value = fields->pdata[i + 1];

        if (strcmp(name, ":method") == 0)
            method = value;
        else if (strcmp(name, ":path") == 0)
            path = value;
        else if (strcmp(name, ":authority") == 0)
            g_string_append_printf(headers, "host: %s\r\n", authority = value);
        else if (*name != ':' && (strcmp(name, "host") != 0 || g_strcmp0(value, authority) != 0))
            g_string_append_printf(headers, "%s: %s\r\n", name, value);
    }
    g_string_printf(head, "%s %s HTTP/1.1\r\n%s\r\n", method, path, headers->str);
    return head;
}

gboolean aj_exchange_add_field(AjExchange *exchange, int side, const guint8 *name,
                               const guint8 *value)
{
    Half *half = &exchange->halves[side];
    gsize size = strlen((const char *)name) + strlen((const char *)value) + FIELD_OVERHEAD;

    half->field_bytes += size;
    /* A request's trailers are dropped, since no rule has seen them. */
    if (side == AJ_SERVER || !half->has_head) {
        g_ptr_array_add(half->fields, g_strdup((const char *)name));
        g_ptr_array_add(half->fields, g_strdup((const char *)value));
    }
    return hold(exchange, size) && half->field_bytes <= MAX_FIELD_BYTES;
}

void aj_exchange_end_fields(AjExchange *exchange, int side, gboolean ends_stream)
{
    Half *half = &exchange->halves[side];
    gint32 client = exchange->halves[AJ_CLIENT].id;

    if (half->has_head || client == 0)
        return;

    g_autoptr(GArray) pairs = list_pairs(half->fields);
    if (side == AJ_CLIENT) {
        g_autoptr(GString) head = spell_head(half->fields);

        half->has_head = TRUE;
        aj_admission_begin(&exchange->admission, exchange->all->session, head, exchange->all->wake);
    } else if (pairs->len > 0 && *g_array_index(pairs, nghttp2_nv, 0).value == '1') {
        /* The first field is the status. An interim reply leaves room for the real one. */
        nghttp2_submit_headers(exchange->all->peers[AJ_CLIENT], 0, client, NULL,
                               (nghttp2_nv *)pairs->data, pairs->len, NULL);
    } else {
        send_reply(exchange, pairs, !ends_stream);
    }
    g_ptr_array_set_size(half->fields, 0);
}

gboolean aj_exchange_add_data(AjExchange *exchange, int side, const guint8 *data, gsize length)
{
    GString *buffer = exchange->halves[side].data;
    gsize before = buffer->allocated_len;

    g_string_append_len(buffer, (const char *)data, (gssize)length);
    offer_data(exchange, side);
    return hold(exchange, buffer->allocated_len - before);
}

void aj_exchange_end_data(AjExchange *exchange, int side)
{
    exchange->halves[side].has_ended = TRUE;
    offer_data(exchange, side);
}

static void exchange_free(AjExchange *exchange)
{
    g_ptr_array_remove(exchange->all->exchanges, exchange);
    g_atomic_int_add(&all_held_bytes, -exchange->held_bytes);
    aj_admission_clear(&exchange->admission);
    for (int side = 0; side < AJ_SIDES; side++) {
        g_ptr_array_unref(exchange->halves[side].fields);
        g_string_free(exchange->halves[side].data, TRUE);
    }
    g_free(exchange);
}

void aj_exchange_close(AjExchange *exchange, int side, guint32 code)
{
    const Half *client = &exchange->halves[AJ_CLIENT];
    const Half *server = &exchange->halves[AJ_SERVER];

    if (exchange->halves[side].id == 0)
        return;
    exchange->halves[side].id = 0;
    exchange->is_settled = TRUE;
    discard(exchange, !side);

    if (side == AJ_CLIENT && (code != NGHTTP2_NO_ERROR || !client->has_ended || !server->has_ended))
        reset(exchange, AJ_SERVER, NGHTTP2_CANCEL);
    if (side == AJ_SERVER && !server->has_ended) {
        /* The client first gets what there is of the reply. */
        exchange->failure = code != NGHTTP2_NO_ERROR ? code : NGHTTP2_INTERNAL_ERROR;
        if (server->has_head && server->data->len > 0)
            offer_data(exchange, AJ_SERVER);
        else
            reset(exchange, AJ_CLIENT, exchange->failure);
    }

    if (exchange->halves[!side].id == 0) {
        discard(exchange, side);
        exchange_free(exchange);
    }
}
