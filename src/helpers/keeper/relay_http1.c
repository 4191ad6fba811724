#include <poll.h>
#include <sys/socket.h>

#include "helpers/http/http1.h"
#include "helpers/keeper/admission.h"
#include "helpers/keeper/relay.h"
#include "helpers/keeper/request_policy.h"
#include "helpers/keeper/workers.h"

enum {
    MAX_CHUNK_LINE = 4096,
    /* How long the server may take to finish once the client has stopped sending. */
    LAST_REPLY_MS = 60000,
};

typedef struct {
    AjSession *session;
    AjStream *client;
    AjStream *server;
    GString *outgoing;          /* for the server; sent before each wait for the client */
    GAsyncQueue *replies_ended; /* set while a thread copies replies; gets an item at its end */
    gboolean is_refused;        /* guarded by client_lock */
    GMutex client_lock;         /* held while writing to the client */
} Relay;

/* A request's body, as far as it has been read. */
typedef struct {
    GString *unsent;     /* without the framing of chunks */
    guint64 left;        /* of the body, or of the current chunk */
    gboolean has_chunks; /* the last chunk is still to come */
    gboolean is_in_chunk;
} Body;

static gboolean flush(Relay *relay)
{
    gboolean sent = aj_stream_write(relay->server, relay->outgoing->str, relay->outgoing->len);

    g_string_truncate(relay->outgoing, 0);
    return sent;
}

static gboolean await_client(Relay *relay)
{
    return relay->client->start < relay->client->end ||
           (flush(relay) && aj_stream_fill(relay->client));
}

/* Appends a line with its newline. FALSE at EOF, or once `text` is longer than `limit`. */
static gboolean read_line(Relay *relay, GString *text, gsize limit)
{
    AjStream *client = relay->client;

    while (text->len <= limit && await_client(relay)) {
        const char *start = client->buffer + client->start;
        const char *newline = memchr(start, '\n', client->end - client->start);
        gsize length = newline != NULL ? (gsize)(newline - start) + 1 : client->end - client->start;

        g_string_append_len(text, start, (gssize)length);
        client->start += length;
        if (newline != NULL)
            return text->len <= limit;
    }
    return FALSE;
}

static gboolean read_chunk_line(Relay *relay, GString *line)
{
    g_string_truncate(line, 0);
    if (!read_line(relay, line, MAX_CHUNK_LINE) || strlen(line->str) != line->len ||
        !g_str_has_suffix(line->str, "\r\n"))
        return FALSE;
    g_string_truncate(line, line->len - 2);
    return TRUE;
}

/* Reads up to the next chunk's data. After the last chunk, drops any trailers. */
static gboolean begin_chunk(Relay *relay, Body *body)
{
    g_autoptr(GString) line = g_string_new(NULL);

    if ((body->is_in_chunk && (!read_chunk_line(relay, line) || line->len > 0)) ||
        !read_chunk_line(relay, line) || !aj_http1_parse_chunk_size(line->str, &body->left))
        return FALSE;

    body->is_in_chunk = body->has_chunks = body->left > 0;
    while (!body->has_chunks && line->len > 0)
        if (!read_chunk_line(relay, line))
            return FALSE;
    return TRUE;
}

static gboolean has_more(const Body *body)
{
    return body->left > 0 || body->has_chunks;
}

static gboolean read_more(Relay *relay, Body *body)
{
    AjStream *client = relay->client;

    if (body->left == 0)
        return begin_chunk(relay, body);
    if (!await_client(relay))
        return FALSE;

    gsize length = MIN(body->left, client->end - client->start);
    g_string_append_len(body->unsent, client->buffer + client->start, (gssize)length);
    client->start += length;
    body->left -= length;
    return TRUE;
}

/* Sends the body as it arrives. Chunks are framed anew. */
static gboolean copy_body(Relay *relay, Body *body, gboolean is_chunked)
{
    for (;;) {
        gboolean is_chunk = is_chunked && body->unsent->len > 0;

        if (is_chunk)
            g_string_append_printf(relay->outgoing, "%zx\r\n", body->unsent->len);
        g_string_append_len(relay->outgoing, body->unsent->str, (gssize)body->unsent->len);
        g_string_append(relay->outgoing, is_chunk ? "\r\n" : "");
        g_string_truncate(body->unsent, 0);
        if (!has_more(body))
            break;
        if (!read_more(relay, body))
            return FALSE;
    }
    g_string_append(relay->outgoing, is_chunked ? "0\r\n\r\n" : "");
    return TRUE;
}

static void copy_replies(gpointer data)
{
    Relay *relay = data;
    g_autoptr(GAsyncQueue) ended = g_async_queue_ref(relay->replies_ended);
    AjStream *server = relay->server;

    for (gboolean goes_on = TRUE; goes_on; server->start = server->end) {
        gboolean has_bytes = server->start < server->end || aj_stream_fill(server);

        g_mutex_lock(&relay->client_lock);
        goes_on = has_bytes && !relay->is_refused &&
                  aj_stream_write(relay->client, server->buffer + server->start,
                                  server->end - server->start);
        if (!goes_on && !relay->is_refused && aj_stream_was_reset(server))
            aj_stream_abort(relay->client);
        else if (!goes_on && !relay->is_refused)
            aj_stream_finish(relay->client, server->ended_cleanly);
        g_mutex_unlock(&relay->client_lock);
    }
    shutdown(server->fd, SHUT_RDWR);
    g_async_queue_push(ended, relay);
}

static void await_replies(Relay *relay)
{
    g_async_queue_pop(relay->replies_ended);
    g_clear_pointer(&relay->replies_ended, g_async_queue_unref);
}

/* Sends an error reply and ends the connection. Always returns FALSE. */
static gboolean refuse(Relay *relay, const char *status, const char *type, const char *body)
{
    g_autofree char *reply = g_strdup_printf("HTTP/1.1 %s\r\nContent-Type: %s\r\n"
                                             "Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
                                             status, type, strlen(body), body);

    g_mutex_lock(&relay->client_lock);
    relay->is_refused = TRUE;
    aj_stream_write(relay->client, reply, strlen(reply));
    aj_stream_finish(relay->client, TRUE);
    g_mutex_unlock(&relay->client_lock);
    shutdown(relay->server->fd, SHUT_RDWR);
    return FALSE;
}

static gboolean fail(Relay *relay, const char *status, const char *why)
{
    g_autofree char *body = g_strdup_printf("agentjail: %s\n", why);

    return refuse(relay, status, AJ_ADMISSION_TEXT, body);
}

/*
 * Whether the server accepts a WebSocket. Replies are not parsed, so this works only for the first
 * reply on a connection.
 */
static gboolean server_switches(Relay *relay)
{
    static const char switched[] = "HTTP/1.1 101 ";
    AjStream *server = relay->server;

    if (!flush(relay))
        return FALSE;
    while (server->end < strlen(switched))
        if (!aj_stream_fill(server))
            return FALSE;
    return memcmp(server->buffer, switched, strlen(switched)) == 0;
}

/* Returns whether another request may follow. */
static gboolean forward(Relay *relay, AjHttpRequest *request, Body *body)
{
    gboolean is_first = relay->replies_ended == NULL;
    gboolean wants_websocket = aj_http_find_header(request, "upgrade", NULL) > 0;
    gboolean closes = aj_http_request_must_be_last(request) && !wants_websocket;

    if (wants_websocket && !is_first) {
        static const char why[] = "a WebSocket needs a connection of its own";

        aj_uplink_tell(AJ_KEEPER_PROBLEM, relay->session->order.id, why);
        return fail(relay, "400 Bad Request", why);
    }
    if (!aj_session_connect(relay->session, AJ_PROTOCOL_HTTP1))
        return fail(relay, "502 Bad Gateway", relay->session->server_error->message);

    if (closes)
        aj_http_remove_headers(request, "connection");
    aj_http1_format(request, "", closes ? "Connection: close\r\n" : "", relay->outgoing);
    if (wants_websocket && server_switches(relay))
        body->left = G_MAXUINT64;
    if (is_first) {
        relay->replies_ended = g_async_queue_new();
        aj_workers_run(copy_replies, relay);
    }
    if (!copy_body(relay, body, request->is_chunked))
        return FALSE;

    if (closes && flush(relay))
        await_replies(relay);
    /* A server that seemed to decline may still switch, so nothing follows an upgrade. */
    return !closes && !wants_websocket;
}

static void ask_for_body(Relay *relay)
{
    static const char reply[] = "HTTP/1.1 100 Continue\r\n\r\n";

    g_mutex_lock(&relay->client_lock);
    aj_stream_write(relay->client, reply, strlen(reply));
    g_mutex_unlock(&relay->client_lock);
}

static gboolean await_admission(Relay *relay, AjAdmission *admission, Body *body)
{
    while (admission->state < AJ_ADMISSION_ALLOWED) {
        if (admission->state == AJ_ADMISSION_WAITS)
            aj_admission_take_verdict(admission, TRUE);
        else if (!has_more(body) || body->unsent->len >= AJ_ADMISSION_MAX_BODY)
            aj_admission_take_body(admission, body->unsent);
        else if (aj_http_take_expectation(&admission->request))
            ask_for_body(relay);
        else if (!read_more(relay, body))
            return FALSE;
    }
    return admission->state == AJ_ADMISSION_ALLOWED ||
           refuse(relay, admission->status, admission->type, admission->refusal);
}

static gboolean serve_request(Relay *relay)
{
    g_autoptr(GString) head = g_string_new(NULL);
    g_autoptr(GString) unsent = g_string_new(NULL);
    g_auto(AjAdmission) admission = { 0 };

    while (!g_str_has_suffix(head->str, "\n\r\n") && !g_str_has_suffix(head->str, "\n\n") &&
           strlen(head->str) == head->len && head->len <= AJ_ADMISSION_MAX_HEAD)
        if (!read_line(relay, head, AJ_ADMISSION_MAX_HEAD) && head->len <= AJ_ADMISSION_MAX_HEAD)
            return FALSE;

    /* Send earlier requests now, so that they neither wait for a question nor die in a refusal. */
    if (!flush(relay))
        return FALSE;
    aj_admission_begin(&admission, relay->session, head, -1);

    Body body = { unsent, admission.request.body_length, admission.request.is_chunked, FALSE };
    return await_admission(relay, &admission, &body) && forward(relay, &admission.request, &body);
}

void aj_relay_http1(AjSession *session)
{
    g_autoptr(GString) outgoing = g_string_new(NULL);
    Relay relay = { session, &session->client, &session->server, .outgoing = outgoing };

    g_mutex_init(&relay.client_lock);
    while (serve_request(&relay))
        continue;

    if (relay.replies_ended != NULL) {
        aj_stream_finish(relay.server, relay.client->ended_cleanly);
        poll(&(struct pollfd){ relay.server->fd, 0, 0 }, 1, LAST_REPLY_MS);
        shutdown(relay.server->fd, SHUT_RDWR);
        await_replies(&relay);
    }
    g_mutex_clear(&relay.client_lock);
}
