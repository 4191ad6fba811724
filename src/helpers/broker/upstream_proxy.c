#include "helpers/broker/upstream_proxy.h"

#include <poll.h>
#include <sys/socket.h>

#include "common/fd.h"
#include "helpers/broker/dialer.h"
#include "helpers/broker/peek.h"
#include "helpers/broker/poller.h"
#include "helpers/broker/resolver.h"

enum {
    /* On ports other than 80 and 443, a client that sends nothing for this long goes direct. */
    SILENCE_MS = 250,
};

struct AjUpstreamProxy {
    guint32 id;
    char *authority;
    guint16 port;
    const AjUpstreamProxyEvents *events;
    gpointer data;

    const char *variable;
    AjProxy proxy;
    GError *problem;   /* what is wrong with the variable's value, or NULL */
    GString *original; /* the client's own request, if it is forwarded and not tunnelled */
    GString *request;  /* what is sent to the proxy */

    AjPoller client;
    AjPoller server;
    guint timer;
    AjDialer *dialer;
};

/* The connections that wait for the proxy's address, by id. */
static GHashTable *resolving;

static gboolean load_proxy(AjUpstreamProxy *upstream, AjClientKind kind)
{
    upstream->variable = kind == AJ_CLIENT_TLS ? "HTTPS_PROXY" : "HTTP_PROXY";
    if (kind == AJ_CLIENT_OTHER || g_getenv(upstream->variable) == NULL)
        return FALSE;

    aj_proxy_clear(&upstream->proxy);
    g_clear_error(&upstream->problem);
    aj_proxy_parse(g_getenv(upstream->variable), &upstream->proxy, &upstream->problem);
    return TRUE;
}

static void choose(AjUpstreamProxy *upstream, gboolean uses_proxy)
{
    aj_poller_set(&upstream->client, 0);
    g_clear_handle_id(&upstream->timer, g_source_remove);
    upstream->events->chosen(uses_proxy, upstream->original, upstream->data);
}

/* FALSE if the request is still incomplete. One that cannot be forwarded gets a tunnel. */
static gboolean take_request(AjUpstreamProxy *upstream, const char *data, gsize length)
{
    gsize head = aj_http1_head_length(data, length);
    gsize body = 0;
    g_autoptr(GString) request =
        head == 0
            ? NULL
            : aj_proxy_forward_request(&upstream->proxy, upstream->authority, data, head, &body);

    if (request == NULL)
        return head > 0 || length == AJ_PROXY_MAX_BYTES;
    if (length < head + body)
        return FALSE;

    upstream->request = g_string_append_len(g_steal_pointer(&request), data + head, (gssize)body);
    upstream->original = g_string_new_len(data, (gssize)(head + body));
    aj_peek_discard(upstream->client.fd, head + body);
    return TRUE;
}

static void on_client_ready(AjPoller *poller)
{
    AjUpstreamProxy *upstream = poller->data;
    char data[AJ_PROXY_MAX_BYTES];
    gboolean has_ended = poll(&(struct pollfd){ poller->fd, POLLRDHUP, 0 }, 1, 0) > 0;
    gsize length = aj_peek(poller->fd, data);
    AjClientKind kind = length == 0 ? AJ_CLIENT_OTHER : aj_proxy_sniff(data, length);

    if (kind == AJ_CLIENT_UNDECIDED && length == sizeof data)
        kind = AJ_CLIENT_OTHER;
    if (kind != AJ_CLIENT_UNDECIDED && !load_proxy(upstream, kind))
        kind = AJ_CLIENT_OTHER;

    gboolean is_whole = length > 0 && kind != AJ_CLIENT_UNDECIDED &&
                        (kind != AJ_CLIENT_HTTP || upstream->problem != NULL ||
                         take_request(upstream, data, length));
    if (is_whole) {
        choose(upstream, kind != AJ_CLIENT_OTHER);
    } else if (length > 0 && !has_ended) {
        /* A client that has begun a request is not waiting for its server to speak first. */
        if (kind == AJ_CLIENT_HTTP)
            g_clear_handle_id(&upstream->timer, g_source_remove);
    } else if (upstream->port == 80) {
        upstream->events->ended(NULL, upstream->data);
    } else {
        choose(upstream, FALSE);
    }
}

static gboolean on_silence(gpointer data)
{
    AjUpstreamProxy *upstream = data;

    upstream->timer = 0;
    choose(upstream, upstream->port == 443 && load_proxy(upstream, AJ_CLIENT_TLS));
    return G_SOURCE_REMOVE;
}

AjUpstreamProxy *aj_upstream_proxy_new(guint32 id, int client, const char *host, guint16 port,
                                       const AjUpstreamProxyEvents *events, gpointer data)
{
    AjUpstreamProxy *upstream = g_new(AjUpstreamProxy, 1);

    *upstream = (AjUpstreamProxy){
        .id = id,
        .authority = g_strdup_printf(strchr(host, ':') != NULL ? "[%s]:%u" : "%s:%u", host, port),
        .port = port,
        .events = events,
        .data = data,
        .client = { client, on_client_ready, upstream, 0 },
        .server = { .fd = -1 },
    };
    /* Edge-triggered, because SO_RCVLOWAT has no effect on the keeper's Unix socket. */
    if (port == 443 || !aj_poller_set(&upstream->client, EPOLLIN | EPOLLET))
        upstream->timer = g_timeout_add(0, on_silence, upstream);
    else if (port != 80)
        upstream->timer = g_timeout_add(SILENCE_MS, on_silence, upstream);
    return upstream;
}

void aj_upstream_proxy_free(AjUpstreamProxy *upstream)
{
    if (resolving != NULL)
        g_hash_table_remove(resolving, GUINT_TO_POINTER(upstream->id));
    aj_poller_set(&upstream->client, 0);
    aj_poller_set(&upstream->server, 0);
    aj_fd_clear(&upstream->server.fd);
    g_clear_handle_id(&upstream->timer, g_source_remove);
    g_clear_pointer(&upstream->dialer, aj_dialer_free);
    if (upstream->original != NULL)
        g_string_free(upstream->original, TRUE);
    if (upstream->request != NULL)
        g_string_free(upstream->request, TRUE);
    aj_proxy_clear(&upstream->proxy);
    g_clear_error(&upstream->problem);
    g_free(upstream->authority);
    g_free(upstream);
}

static void fail(const AjUpstreamProxy *upstream, const char *cause)
{
    g_autofree char *problem = g_strdup_printf("the proxy in %s: %s", upstream->variable, cause);

    upstream->events->ended(problem, upstream->data);
}

static void act_on_reply(AjUpstreamProxy *upstream, guint status, const char *head,
                         gsize head_length)
{
    gboolean is_tunnel = upstream->original == NULL;
    g_autofree char *cause = g_strdup_printf(
        status == 407 ? "it answered %u, and wants a right USER:PASSWORD@ there" : "it answered %u",
        status);

    if (status == 0 || status == 407 || (is_tunnel && status / 100 != 2)) {
        fail(upstream, cause);
    } else if (!is_tunnel && status >= 400 && *upstream->proxy.login != '\0') {
        g_autofree char *stripped = aj_proxy_strip_reply(head, head_length);

        send(upstream->client.fd, stripped, strlen(stripped), MSG_DONTWAIT);
        upstream->events->ended(NULL, upstream->data);
    } else {
        aj_peek_discard(upstream->server.fd, is_tunnel ? head_length : 0);
        aj_poller_set(&upstream->server, 0);
        upstream->events->connected(aj_fd_steal(&upstream->server.fd), is_tunnel, upstream->data);
    }
}

static void on_reply_ready(AjPoller *poller)
{
    char data[AJ_PROXY_MAX_BYTES];
    gsize length = aj_peek(poller->fd, data);
    gsize head = aj_http1_head_length(data, length);
    guint status = aj_proxy_status(data, head);

    if (length == 0)
        fail(poller->data, "it closed the connection");
    else if (head == 0 && length < sizeof data)
        aj_peek_await_more_than(poller->fd, length);
    else if (status / 100 == 1)
        aj_peek_discard(poller->fd, head);
    else
        act_on_reply(poller->data, status, data, head);
}

static void on_dialed(int server, int failure, gpointer data)
{
    AjUpstreamProxy *upstream = data;

    g_clear_pointer(&upstream->dialer, aj_dialer_free);
    upstream->server = (AjPoller){ server, on_reply_ready, upstream, 0 };
    if (upstream->request == NULL)
        upstream->request = aj_proxy_tunnel_request(&upstream->proxy, upstream->authority);

    if (server < 0)
        fail(upstream, g_strerror(failure));
    else if (send(server, upstream->request->str, upstream->request->len, MSG_DONTWAIT) !=
                 (gssize)upstream->request->len ||
             !aj_poller_set(&upstream->server, EPOLLIN))
        fail(upstream, "it did not take the request");
}

/* The user chose the proxy, so no rule is applied to its address. */
static void on_resolved(AjBrokerMessage *result)
{
    AjUpstreamProxy *upstream = g_hash_table_lookup(resolving, GUINT_TO_POINTER(result->id));

    if (upstream != NULL && result->address_count == 0)
        fail(upstream, result->text);
    else if (upstream != NULL)
        upstream->dialer = aj_dialer_new(result->addresses, result->address_count,
                                         upstream->proxy.port, on_dialed, upstream);
}

void aj_upstream_proxy_connect(AjUpstreamProxy *upstream)
{
    if (upstream->problem != NULL) {
        fail(upstream, upstream->problem->message);
        return;
    }
    if (resolving == NULL)
        resolving = g_hash_table_new(NULL, NULL);
    g_hash_table_insert(resolving, GUINT_TO_POINTER(upstream->id), upstream);
    aj_resolver_look_up(upstream->id, upstream->proxy.host, AJ_LOOKUP_OF_PROXY, on_resolved);
}
