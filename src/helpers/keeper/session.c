#include "helpers/keeper/session.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdint.h>
#include <sys/socket.h>

#include "common/error.h"
#include "helpers/http/http1.h"
#include "helpers/keeper/authority.h"
#include "helpers/keeper/stream.h"
#include "helpers/keeper/uplink.h"
#include "helpers/keeper/vault.h"

enum {
    TLS_HANDSHAKE = 0x16,
    MAX_HEAD = 64 * 1024,
    MAX_CHUNK_LINE = 4096,
    LINGER_MS = 1000,
    /* How long the server may take to finish once the client has stopped sending. */
    LAST_REPLY_MS = 60000,
};

typedef struct {
    AjKeeperMessage order;
    AjStream client;
    AjStream server;
    GString *outgoing; /* for the server; sent before each wait for the client */
    GThread *replies;
    gboolean is_refused; /* guarded by client_lock */
    GMutex client_lock;  /* held while writing to the client */
} Session;

static gboolean flush(Session *session)
{
    gboolean sent =
        aj_stream_write(&session->server, session->outgoing->str, session->outgoing->len);

    g_string_truncate(session->outgoing, 0);
    return sent;
}

static gboolean await_client(Session *session)
{
    return session->client.start < session->client.end ||
           (flush(session) && aj_stream_fill(&session->client));
}

/* Appends a line with its newline. FALSE at EOF, or once `text` is longer than `limit`. */
static gboolean read_line(Session *session, GString *text, gsize limit)
{
    AjStream *client = &session->client;

    while (text->len <= limit && await_client(session)) {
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

static gboolean copy_bytes(Session *session, guint64 count)
{
    AjStream *client = &session->client;

    while (count > 0 && await_client(session)) {
        gsize length = MIN(count, client->end - client->start);

        g_string_append_len(session->outgoing, client->buffer + client->start, (gssize)length);
        client->start += length;
        count -= length;
    }
    return count == 0;
}

static gboolean read_chunk_line(Session *session, GString *line)
{
    g_string_truncate(line, 0);
    if (!read_line(session, line, MAX_CHUNK_LINE) || strlen(line->str) != line->len ||
        !g_str_has_suffix(line->str, "\r\n"))
        return FALSE;
    g_string_truncate(line, line->len - 2);
    return TRUE;
}

/* Copies a chunked body. Writes the chunk sizes anew, and drops any trailers. */
static gboolean copy_chunks(Session *session)
{
    g_autoptr(GString) line = g_string_new(NULL);
    guint64 size = 1;

    while (size > 0) {
        if (!read_chunk_line(session, line) || !aj_http1_parse_chunk_size(line->str, &size))
            return FALSE;
        g_string_append_printf(session->outgoing, "%jx\r\n", (uintmax_t)size);
        if (!copy_bytes(session, size))
            return FALSE;
        do
            if (!read_chunk_line(session, line) || (size > 0 && line->len > 0))
                return FALSE;
        while (line->len > 0);
        g_string_append(session->outgoing, "\r\n");
    }
    return TRUE;
}

static gpointer copy_replies(gpointer data)
{
    Session *session = data;
    AjStream *server = &session->server;

    for (gboolean goes_on = TRUE; goes_on; server->start = server->end) {
        gboolean has_more = server->start < server->end || aj_stream_fill(server);

        g_mutex_lock(&session->client_lock);
        goes_on = has_more && !session->is_refused &&
                  aj_stream_write(&session->client, server->buffer + server->start,
                                  server->end - server->start);
        if (!goes_on && !session->is_refused)
            aj_stream_finish(&session->client, server->ended_cleanly);
        g_mutex_unlock(&session->client_lock);
    }
    shutdown(server->fd, SHUT_RDWR);
    return NULL;
}

/* Sends an error reply and ends the connection. Always returns FALSE. */
static gboolean refuse(Session *session, const char *status, const char *why)
{
    g_autofree char *body = g_strdup_printf("agentjail: %s\n", why);
    g_autofree char *reply =
        g_strdup_printf("HTTP/1.1 %s\r\nContent-Type: text/plain; charset=utf-8\r\n"
                        "Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
                        status, strlen(body), body);

    g_mutex_lock(&session->client_lock);
    session->is_refused = TRUE;
    aj_stream_write(&session->client, reply, strlen(reply));
    aj_stream_finish(&session->client, TRUE);
    g_mutex_unlock(&session->client_lock);
    shutdown(session->server.fd, SHUT_RDWR);
    return FALSE;
}

static gboolean fail(Session *session, const char *status, const char *why)
{
    aj_uplink_tell(AJ_KEEPER_PROBLEM, session->order.id, why);
    return refuse(session, status, why);
}

/*
 * Whether the server accepts a WebSocket. Replies are not parsed, so this works only for the first
 * reply on a connection.
 */
static gboolean server_switches(Session *session)
{
    static const char switched[] = "HTTP/1.1 101 ";
    AjStream *server = &session->server;

    if (!flush(session))
        return FALSE;
    while (server->end < strlen(switched))
        if (!aj_stream_fill(server))
            return FALSE;
    return memcmp(server->buffer, switched, strlen(switched)) == 0;
}

static gboolean forward(Session *session, AjHttpRequest *request)
{
    g_autoptr(GError) error = NULL;
    gboolean is_first = session->replies == NULL;
    gboolean wants_websocket = aj_http_find_header(request, "upgrade", NULL) > 0;

    if (wants_websocket && !is_first)
        return fail(session, "400 Bad Request", "a WebSocket needs a connection of its own");
    if (is_first && session->client.tls != NULL &&
        !aj_stream_connect_tls(&session->server, session->order.text, aj_vault_roots(), &error))
        return fail(session, "502 Bad Gateway", error->message);

    if (session->server.tls != NULL)
        aj_vault_authorize(request, session->order.secrets);
    /* A proxy's client would send its next request, for any host, on the same connection. */
    aj_http1_format(request, "", request->authority != NULL ? "Connection: close\r\n" : "",
                    session->outgoing);

    gboolean is_websocket = wants_websocket && server_switches(session);
    if (is_first &&
        (session->replies = g_thread_try_new(NULL, copy_replies, session, NULL)) == NULL)
        return fail(session, "503 Service Unavailable", "the keeper could not start a thread");
    /* A server that seemed to decline may still switch, so nothing follows an upgrade. */
    if (wants_websocket)
        return is_websocket && copy_bytes(session, G_MAXUINT64);
    return request->is_chunked ? copy_chunks(session) : copy_bytes(session, request->body_length);
}

static gboolean serve_request(Session *session)
{
    const AjKeeperMessage *order = &session->order;
    g_autoptr(GString) head = g_string_new(NULL);
    g_autoptr(GError) error = NULL;
    g_auto(AjHttpRequest) request = { 0 };

    while (!g_str_has_suffix(head->str, "\n\r\n") && !g_str_has_suffix(head->str, "\n\n") &&
           strlen(head->str) == head->len)
        if (!read_line(session, head, MAX_HEAD))
            return head->len > MAX_HEAD &&
                   fail(session, "431 Request Header Fields Too Large",
                        "the request's headers are past the limit of 64 KiB");

    /* Send earlier requests now, so that they neither wait for a question nor die in a refusal. */
    if (!flush(session))
        return FALSE;
    if (!aj_http1_parse(head->str, head->len, &request, &error) ||
        !aj_http_request_check(&request, order->text, order->port, &error) ||
        (order->has_rules && !aj_http_request_normalize(&request, &error)))
        return fail(session, "400 Bad Request", error->message);

    g_autofree char *refusal =
        order->has_rules ? aj_uplink_judge(order->id, request.method, request.path) : NULL;
    if (refusal != NULL)
        return refuse(session, "403 Forbidden", refusal);
    if (!forward(session, &request))
        return FALSE;

    /* The server was told to close after this one. */
    if (request.authority != NULL && flush(session))
        g_thread_join(g_steal_pointer(&session->replies));
    return request.authority == NULL;
}

/* Drains the client. A close with unread bytes is a reset, which could lose the last reply. */
static void linger(AjStream *client)
{
    while (poll(&(struct pollfd){ client->fd, POLLIN, 0 }, 1, LINGER_MS) > 0 &&
           recv(client->fd, client->buffer, sizeof client->buffer, 0) > 0)
        continue;
}

static void serve_requests(Session *session)
{
    while (serve_request(session))
        continue;

    if (session->replies != NULL) {
        aj_stream_finish(&session->server, session->client.ended_cleanly);
        poll(&(struct pollfd){ session->server.fd, 0, 0 }, 1, LAST_REPLY_MS);
        shutdown(session->server.fd, SHUT_RDWR);
        g_thread_join(session->replies);
    }
    linger(&session->client);
}

static void end_session(Session *session)
{
    aj_stream_close(&session->client);
    aj_stream_close(&session->server);
    aj_uplink_tell(AJ_KEEPER_CLOSED, session->order.id, NULL);
    g_string_free(session->outgoing, TRUE);
    g_mutex_clear(&session->client_lock);
    g_free(session);
}

static gpointer run(gpointer data)
{
    Session *session = data;
    gnutls_certificate_credentials_t credentials = NULL;
    g_autoptr(GError) error = NULL;
    char first = 0;

    if (recv(session->client.fd, &first, 1, MSG_PEEK) == 1 &&
        (first != TLS_HANDSHAKE ||
         ((credentials = aj_authority_issue(session->order.text)) != NULL &&
          aj_stream_accept_tls(&session->client, credentials, &error))))
        serve_requests(session);
    if (error != NULL)
        aj_uplink_tell(AJ_KEEPER_PROBLEM, session->order.id, error->message);

    end_session(session);
    g_clear_pointer(&credentials, gnutls_certificate_free_credentials);
    return NULL;
}

void aj_session_start(const AjKeeperMessage *order, int client, int server)
{
    Session *session = g_new0(Session, 1);
    GThread *thread = NULL;

    session->order = *order;
    session->client.fd = client;
    session->server.fd = server;
    session->outgoing = g_string_new(NULL);
    g_mutex_init(&session->client_lock);

    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)); /* Tuning only. */
    if (fcntl(client, F_SETFL, 0) == 0 && fcntl(server, F_SETFL, 0) == 0)
        thread = g_thread_try_new(NULL, run, session, NULL);
    if (thread != NULL)
        g_thread_unref(thread);
    else
        end_session(session);
}
