#include "helpers/broker/connection.h"

#include <errno.h>
#include <netinet/tcp.h>

#include "common/fd.h"
#include "common/socket.h"
#include "helpers/broker/dialer.h"
#include "helpers/broker/flow.h"
#include "helpers/broker/peek.h"
#include "helpers/broker/poller.h"
#include "helpers/broker/resolver.h"
#include "helpers/broker/server_name.h"
#include "helpers/broker/upstream_proxy.h"

enum {
    /* How long an unfinished connection attempt may keep agentjail from exiting. */
    EXIT_TIMEOUT_MS = 2000,
};

typedef struct {
    guint32 id;
    char *name; /* NULL if the client connected to an address */
    guint16 port;
    AjDialer *dialer;
    AjBrokerMessage *order; /* kept until it is known whether the proxy is used */
    AjUpstreamProxy *upstream;
    gboolean uses_proxy;
    gboolean is_plain_request;
    gboolean proxy_failed;
    AjPoller client;
    AjPoller server;
    AjFlow outward;
    AjFlow inward;
} Connection;

static struct {
    AjChannel *supervisor;
    GHashTable *by_id;
    gboolean finishing;
} connections;

static void report(AjBrokerKind kind, const Connection *connection, const char *text)
{
    AjBrokerMessage message = { .kind = kind,
                                .id = connection->id,
                                .by_proxy = connection->proxy_failed };

    g_strlcpy(message.text, text == NULL ? "" : text, sizeof message.text);
    aj_channel_send(connections.supervisor, &message, -1);
}

static void close_side(AjPoller *side, gboolean cleanly)
{
    aj_poller_set(side, 0);
    aj_socket_set_abortive(side->fd, !cleanly);
    aj_fd_clear(&side->fd);
}

/* `failure` is NULL for a clean close, and "" for a reset with no message. */
static void end(Connection *connection, const char *failure)
{
    g_hash_table_remove(connections.by_id, GUINT_TO_POINTER(connection->id));

    g_clear_pointer(&connection->dialer, aj_dialer_free);
    g_clear_pointer(&connection->upstream, aj_upstream_proxy_free);

    aj_flow_clear(&connection->outward);
    aj_flow_clear(&connection->inward);
    close_side(&connection->client, failure == NULL);
    close_side(&connection->server, failure == NULL);
    /* This comes last, since the supervisor may kill us once no connection is left. */
    report(AJ_BROKER_CLOSED, connection, failure);
    g_free(connection->name);
    g_free(connection->order);
    g_free(connection);
}

static gboolean poll_side(AjPoller *side, const AjFlow *read_by, const AjFlow *written_by)
{
    return aj_poller_set(side, (read_by->state == AJ_FLOW_WANTS_READ ? EPOLLIN : 0) |
                                   (written_by->state == AJ_FLOW_WANTS_WRITE ? EPOLLOUT : 0));
}

static void relay(Connection *connection)
{
    AjFlow *outward = &connection->outward;
    AjFlow *inward = &connection->inward;

    aj_flow_advance(outward);
    aj_flow_advance(inward);
    if (outward->state == AJ_FLOW_REFUSED)
        report(AJ_BROKER_WRONG_NAME, connection, outward->other_name);

    if (outward->state == AJ_FLOW_ENDED &&
        (inward->state == AJ_FLOW_ENDED || connections.finishing))
        end(connection, NULL);
    else if (outward->state > AJ_FLOW_ENDED || inward->state > AJ_FLOW_ENDED ||
             !poll_side(&connection->client, outward, inward) ||
             !poll_side(&connection->server, inward, outward))
        end(connection, "");
}

static void on_side_ready(AjPoller *side)
{
    relay(side->data);
}

/* Rewrites the request of a client that uses us as its proxy. FALSE if it is malformed. */
static gboolean take_plain_request(Connection *connection)
{
    char data[AJ_PROXY_MAX_BYTES];
    gsize head = aj_http1_head_length(data, aj_peek(connection->client.fd, data));
    g_autoptr(GString) request = aj_proxy_direct_request(data, head);

    if (request == NULL)
        return FALSE;
    aj_peek_discard(connection->client.fd, head);
    aj_flow_preload(&connection->outward, request->str, request->len);
    return TRUE;
}

static void begin_relay(int server, gboolean client_has_more, gpointer data)
{
    Connection *connection = data;
    int client = connection->client.fd;

    g_clear_pointer(&connection->upstream, aj_upstream_proxy_free);

    /* The client and the server do their own batching, so add no delay. */
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));

    /* If we are killed, both ends must see a reset and not a clean end of the stream. */
    aj_socket_set_abortive(client, TRUE);
    aj_socket_set_abortive(server, TRUE);

    connection->server.fd = server;
    aj_flow_init(&connection->outward, client, server, connection->name);
    aj_flow_init(&connection->inward, server, client, NULL);
    connection->outward.discards = !client_has_more;
    if (connection->is_plain_request && client_has_more && !take_plain_request(connection))
        end(connection, "");
    else
        relay(connection);
}

static void on_dialed(int server, int failure, gpointer data)
{
    Connection *connection = data;

    g_clear_pointer(&connection->dialer, aj_dialer_free);
    if (server < 0)
        end(connection, g_strerror(failure));
    else
        begin_relay(server, TRUE, connection);
}

static Connection *find(guint32 id)
{
    return g_hash_table_lookup(connections.by_id, GUINT_TO_POINTER(id));
}

static void on_resolved(AjBrokerMessage *result)
{
    Connection *connection = find(result->id);

    if (connection == NULL)
        return;

    result->kind = AJ_BROKER_RESOLVED;
    result->by_proxy = connection->uses_proxy;
    if (result->address_count == 0 && !connection->uses_proxy)
        end(connection, result->text);
    else
        aj_channel_send(connections.supervisor, result, -1);
}

static void resolve_or_dial(Connection *connection, AjBrokerMessage *order)
{
    order->by_proxy = connection->uses_proxy;
    if (order->address_count > 0)
        aj_connection_permit(order);
    else
        aj_resolver_look_up(connection->id, connection->name,
                            connection->uses_proxy ? AJ_LOOKUP_WITH_TIMEOUT : AJ_LOOKUP_PLAIN,
                            on_resolved);
}

static void on_route_chosen(gboolean uses_proxy, const GString *request, gpointer data)
{
    Connection *connection = data;
    g_autofree AjBrokerMessage *order = g_steal_pointer(&connection->order);
    g_autofree char *other = NULL;

    if (request != NULL && connection->name != NULL &&
        aj_server_name_inspect((const guint8 *)request->str, request->len, connection->name,
                               &(AjFraming){ 0 }, &other) != AJ_SERVER_NAME_ACCEPTED) {
        report(AJ_BROKER_WRONG_NAME, connection, other);
        end(connection, "");
        return;
    }
    connection->uses_proxy = uses_proxy;
    resolve_or_dial(connection, order);
}

static void on_upstream_ended(const char *problem, gpointer connection)
{
    ((Connection *)connection)->proxy_failed = problem != NULL;
    end(connection, problem);
}

static void choose_route(Connection *connection, const AjBrokerMessage *order)
{
    static const AjUpstreamProxyEvents events = { on_route_chosen, begin_relay, on_upstream_ended };
    g_autofree char *address = aj_address_format(order->addresses);

    connection->order = g_memdup2(order, sizeof *order);
    connection->upstream =
        aj_upstream_proxy_new(connection->id, connection->client.fd,
                              connection->name != NULL ? connection->name : address,
                              connection->port, &events, connection);
}

void aj_connections_init(AjChannel *supervisor)
{
    connections.supervisor = supervisor;
    connections.by_id = g_hash_table_new(NULL, NULL);
}

void aj_connection_open(AjBrokerMessage *order, int client)
{
    Connection *connection = g_new(Connection, 1);

    *connection = (Connection){
        .id = order->id,
        .name = *order->text == '\0' ? NULL : g_strdup(order->text),
        .port = order->port,
        .is_plain_request = order->is_plain_request,
        .client = { client, on_side_ready, connection, 0 },
        .server = { -1, on_side_ready, connection, 0 },
    };
    aj_flow_init(&connection->outward, -1, -1, NULL);
    aj_flow_init(&connection->inward, -1, -1, NULL);
    g_hash_table_insert(connections.by_id, GUINT_TO_POINTER(connection->id), connection);

    if (client < 0)
        end(connection, g_strerror(EMFILE));
    else if (order->by_proxy)
        choose_route(connection, order);
    else
        resolve_or_dial(connection, order);
}

void aj_connection_permit(const AjBrokerMessage *order)
{
    Connection *connection = find(order->id);

    if (connection != NULL && connection->uses_proxy && order->by_proxy)
        aj_upstream_proxy_connect(connection->upstream);
    else if (connection != NULL && (connection->uses_proxy || order->address_count == 0))
        end(connection, "");
    else if (connection != NULL)
        connection->dialer = aj_dialer_new(order->addresses, order->address_count, connection->port,
                                           on_dialed, connection);
}

void aj_connection_cut(guint32 id)
{
    Connection *connection = find(id);

    if (connection != NULL)
        end(connection, "");
}

static gboolean drop_unconnected(gpointer unused)
{
    g_autoptr(GList) all = g_hash_table_get_values(connections.by_id);

    (void)unused;
    for (const GList *each = all; each != NULL; each = each->next)
        if (((Connection *)each->data)->server.fd < 0)
            end(each->data, g_strerror(ETIMEDOUT));
    return G_SOURCE_REMOVE;
}

void aj_connections_finish(void)
{
    g_autoptr(GList) all = g_hash_table_get_values(connections.by_id);

    connections.finishing = TRUE;
    g_timeout_add(EXIT_TIMEOUT_MS, drop_unconnected, NULL);
    for (const GList *each = all; each != NULL; each = each->next) {
        Connection *connection = each->data;

        if (connection->server.fd >= 0)
            relay(connection);
    }
}
