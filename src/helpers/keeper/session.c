#include "helpers/keeper/session.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include "common/socket.h"
#include "helpers/keeper/authority.h"
#include "helpers/keeper/relay.h"
#include "helpers/keeper/uplink.h"
#include "helpers/keeper/workers.h"

#define HTTP2_PREFACE_START "PRI"

enum {
    TLS_HANDSHAKE = 0x16,
    LINGER_MS = 1000,
};

gboolean aj_session_connect(AjSession *session, AjProtocols offer)
{
    GError **error = &session->server_error;

    if (session->client.tls == NULL || session->server.tls != NULL || *error != NULL)
        return *error == NULL;

    aj_stream_connect_tls(&session->server, session->order.text, offer, error);
    /* An unreachable server is no refusal of ours, and the broker logs the cause. */
    if (*error != NULL && (*error)->code != EHOSTUNREACH)
        aj_uplink_tell(AJ_KEEPER_PROBLEM, session->order.id, (*error)->message);
    return *error == NULL;
}

/* The server chooses from the client's offer, so both sides speak the same version. */
static AjProtocols choose_protocol(AjProtocols offer, gpointer data)
{
    AjSession *session = data;

    /* A client that speaks HTTP/1 learns of a failure from the reply to its request. */
    if (!(offer & AJ_PROTOCOL_HTTP2) || !aj_session_connect(session, offer))
        return AJ_PROTOCOL_HTTP1;
    return aj_stream_chose_http2(&session->server) ? AJ_PROTOCOL_HTTP2 : AJ_PROTOCOL_HTTP1;
}

/* Drains the client. A close with unread bytes is a reset, which could lose the last reply. */
static void linger(AjStream *client)
{
    while (poll(&(struct pollfd){ client->fd, POLLIN, 0 }, 1, LINGER_MS) > 0 &&
           recv(client->fd, client->buffer, sizeof client->buffer, 0) > 0)
        continue;
}

static void relay(AjSession *session, gboolean is_http2)
{
    (is_http2 ? aj_relay_http2 : aj_relay_http1)(session);
    linger(&session->client);
}

static void end_session(AjSession *session)
{
    aj_stream_close(&session->client);
    aj_stream_close(&session->server);
    aj_uplink_tell(AJ_KEEPER_CLOSED, session->order.id, NULL);
    g_clear_error(&session->server_error);
    g_free(session);
}

static void run(gpointer data)
{
    AjSession *session = data;
    gnutls_certificate_credentials_t credentials = NULL;
    g_autoptr(GError) error = NULL;
    char start[sizeof HTTP2_PREFACE_START] = "";

    recv(session->client.fd, start, sizeof start - 1, MSG_PEEK | MSG_WAITALL);
    if (*start != TLS_HANDSHAKE)
        relay(session, strcmp(start, HTTP2_PREFACE_START) == 0);
    else if ((credentials = aj_authority_issue(session->order.text)) != NULL &&
             aj_stream_accept_tls(&session->client, credentials, choose_protocol, session, &error))
        relay(session, aj_stream_chose_http2(&session->client));
    if (error != NULL)
        aj_uplink_tell(AJ_KEEPER_PROBLEM, session->order.id, error->message);

    end_session(session);
    g_clear_pointer(&credentials, gnutls_certificate_free_credentials);
}

void aj_session_start(const AjKeeperMessage *order, int client, int server)
{
    AjSession *session = g_new0(AjSession, 1);

    session->order = *order;
    session->client.fd = client;
    session->server.fd = server;

    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)); /* Tuning only. */
    /* Unless the stream is finished, the client must see a reset and not a clean end. */
    aj_socket_set_abortive(client, TRUE);
    if (fcntl(client, F_SETFL, 0) < 0 || fcntl(server, F_SETFL, 0) < 0)
        end_session(session);
    else
        aj_workers_run(run, session);
}
