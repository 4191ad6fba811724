#include "helpers/broker/upstream_proxy.h"

#include <poll.h>

#include <sys/socket.h>

#include "common/fd.h"
#include "helpers/broker/dialer.h"
#include "helpers/broker/peek.h"
#include "helpers/broker/poller.h"
#include "helpers/broker/resolver.h"

enum {
    /* On a port that is not the web's, a client that is silent so long waits for its server. */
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
    char *problem;    /* with the variable's value */
    GString *seen;    /* the client's whole request, where it is forwarded */
    GString *request; /* for the proxy */

    AjPoller client;
    AjPoller server;
    guint timer;
    AjDialer *dialer;
};

/* Those that wait for the proxy's address. */
static GHashTable *resolving;

static gboolean load_proxy(AjUpstreamProxy *hop, AjClientKind kind)
{
    g_autoptr(GError) error = NULL;

    hop->variable = kind == AJ_CLIENT_TLS ? "HTTPS_PROXY" : "HTTP_PROXY";
    if (kind == AJ_CLIENT_OTHER || g_getenv(hop->variable) == NULL)
        return FALSE;

    aj_proxy_clear(&hop->proxy);
    if (!aj_proxy_parse(g_getenv(hop->variable), &hop->proxy, &error) && hop->problem == NULL)
        hop->problem = g_strdup(error->message);
    return TRUE;
}

static void choose(AjUpstreamProxy *hop, gboolean uses_proxy)
{
    aj_poller_set(&hop->client, 0);
    g_clear_handle_id(&hop->timer, g_source_remove);
    hop->events->chosen(uses_proxy, hop->data);
}

/* FALSE where more of it must come. A request that cannot be forwarded gets a tunnel. */
static gboolean take_request(AjUpstreamProxy *hop, const char *data, gsize length)
{
    gsize head = aj_http1_head_length(data, length);
    gsize body = 0;
    g_autoptr(GString) request =
        head == 0 ? NULL : aj_proxy_forward_request(&hop->proxy, hop->authority, data, head, &body);

    if (request == NULL)
        return head > 0 || length == AJ_PROXY_MAX_BYTES;
    if (length < head + body)
        return FALSE;

    hop->request = g_string_append_len(g_steal_pointer(&request), data + head, (gssize)body);
    hop->seen = g_string_new_len(data, (gssize)(head + body));
    aj_peek_discard(hop->client.fd, head + body);
    return TRUE;
}

static void await_rest(AjUpstreamProxy *hop, AjClientKind kind)
{
    /* It has spoken, so it does not wait for its server. */
    if (kind == AJ_CLIENT_HTTP)
        g_clear_handle_id(&hop->timer, g_source_remove);
}

static void on_client_ready(AjPoller *watch)
{
    AjUpstreamProxy *hop = watch->data;
    char data[AJ_PROXY_MAX_BYTES];
    gboolean has_ended = poll(&(struct pollfd){ watch->fd, POLLRDHUP, 0 }, 1, 0) > 0;
    gsize length = aj_peek(watch->fd, data);
    AjClientKind kind = length == 0 ? AJ_CLIENT_OTHER : aj_proxy_sniff(data, length);

    if (kind == AJ_CLIENT_UNDECIDED && length == sizeof data)
        kind = AJ_CLIENT_OTHER;
    if (kind != AJ_CLIENT_UNDECIDED && !load_proxy(hop, kind))
        kind = AJ_CLIENT_OTHER;

    gboolean is_whole =
        length > 0 && kind != AJ_CLIENT_UNDECIDED &&
        (kind != AJ_CLIENT_HTTP || hop->problem != NULL || take_request(hop, data, length));
    if (is_whole)
        choose(hop, kind != AJ_CLIENT_OTHER);
    else if (length > 0 && !has_ended)
        await_rest(hop, kind);
    else if (hop->port == 80)
        hop->events->ended(NULL, hop->data);
    else
        choose(hop, FALSE);
}

static gboolean on_silence(gpointer data)
{
    AjUpstreamProxy *hop = data;

    hop->timer = 0;
    choose(hop, hop->port == 443 && load_proxy(hop, AJ_CLIENT_TLS));
    return G_SOURCE_REMOVE;
}

AjUpstreamProxy *aj_upstream_proxy_new(guint32 id, int client, const char *host, guint16 port,
                                       const AjUpstreamProxyEvents *events, gpointer data)
{
    AjUpstreamProxy *hop = g_new(AjUpstreamProxy, 1);

    *hop = (AjUpstreamProxy){
        .id = id,
        .authority = g_strdup_printf(strchr(host, ':') != NULL ? "[%s]:%u" : "%s:%u", host, port),
        .port = port,
        .events = events,
        .data = data,
        .client = { client, on_client_ready, hop, 0 },
        .server = { .fd = -1 },
    };
    /* At each arrival: the keeper's Unix socket cannot be told to wait for more. */
    if (port == 443 || !aj_poller_set(&hop->client, EPOLLIN | EPOLLET))
        hop->timer = g_timeout_add(0, on_silence, hop);
    else if (port != 80)
        hop->timer = g_timeout_add(SILENCE_MS, on_silence, hop);
    return hop;
}

void aj_upstream_proxy_free(AjUpstreamProxy *hop)
{
    if (resolving != NULL)
        g_hash_table_remove(resolving, GUINT_TO_POINTER(hop->id));
    aj_poller_set(&hop->client, 0);
    aj_poller_set(&hop->server, 0);
    aj_fd_clear(&hop->server.fd);
    g_clear_handle_id(&hop->timer, g_source_remove);
    g_clear_pointer(&hop->dialer, aj_dialer_free);
    if (hop->seen != NULL)
        g_string_free(hop->seen, TRUE);
    if (hop->request != NULL)
        g_string_free(hop->request, TRUE);
    aj_proxy_clear(&hop->proxy);
    g_free(hop->problem);
    g_free(hop->authority);
    g_free(hop);
}

const GString *aj_upstream_proxy_request(const AjUpstreamProxy *hop)
{
    return hop->seen;
}

static void fail(const AjUpstreamProxy *hop, const char *cause)
{
    g_autofree char *problem = g_strdup_printf("the proxy in %s: %s", hop->variable, cause);

    hop->events->ended(problem, hop->data);
}

static void act_on_reply(AjUpstreamProxy *hop, guint status, const char *head, gsize head_length)
{
    gboolean is_tunnel = hop->seen == NULL;
    g_autofree char *cause = g_strdup_printf(
        status == 407 ? "it answered %u, and wants a right USER:PASSWORD@ there" : "it answered %u",
        status);

    if (status == 0 || status == 407 || (is_tunnel && status / 100 != 2)) {
        fail(hop, cause);
    } else if (!is_tunnel && status >= 400 && *hop->proxy.login != '\0') {
        g_autofree char *bare = aj_proxy_strip_reply(head, head_length);

        send(hop->client.fd, bare, strlen(bare), MSG_DONTWAIT);
        hop->events->ended(NULL, hop->data);
    } else {
        aj_peek_discard(hop->server.fd, is_tunnel ? head_length : 0);
        aj_poller_set(&hop->server, 0);
        hop->events->connected(aj_fd_steal(&hop->server.fd), is_tunnel, hop->data);
    }
}

static void on_reply_ready(AjPoller *watch)
{
    char data[AJ_PROXY_MAX_BYTES];
    gsize length = aj_peek(watch->fd, data);
    gsize head = aj_http1_head_length(data, length);
    guint status = aj_proxy_status(data, head);

    if (length == 0)
        fail(watch->data, "it closed the connection");
    else if (head == 0 && length < sizeof data)
        aj_peek_await_more_than(watch->fd, length);
    else if (status / 100 == 1)
        aj_peek_discard(watch->fd, head);
    else
        act_on_reply(watch->data, status, data, head);
}

static void on_dialed(int server, int failure, gpointer data)
{
    AjUpstreamProxy *hop = data;

    g_clear_pointer(&hop->dialer, aj_dialer_free);
    hop->server = (AjPoller){ server, on_reply_ready, hop, 0 };
    if (hop->request == NULL)
        hop->request = aj_proxy_tunnel_request(&hop->proxy, hop->authority);

    if (server < 0)
        fail(hop, g_strerror(failure));
    else if (send(server, hop->request->str, hop->request->len, MSG_DONTWAIT) !=
                 (gssize)hop->request->len ||
             !aj_poller_set(&hop->server, EPOLLIN))
        fail(hop, "it did not take the request");
}

/* The proxy is the user's own choice, so its address is not judged. */
static void on_resolved(AjBrokerMessage *result)
{
    AjUpstreamProxy *hop = g_hash_table_lookup(resolving, GUINT_TO_POINTER(result->id));

    if (hop != NULL && result->address_count == 0)
        fail(hop, result->text);
    else if (hop != NULL)
        hop->dialer = aj_dialer_new(result->addresses, result->address_count, hop->proxy.port,
                                    on_dialed, hop);
}

void aj_upstream_proxy_connect(AjUpstreamProxy *hop)
{
    if (hop->problem != NULL) {
        fail(hop, hop->problem);
        return;
    }
    if (resolving == NULL)
        resolving = g_hash_table_new(NULL, NULL);
    g_hash_table_insert(resolving, GUINT_TO_POINTER(hop->id), hop);
    aj_resolver_look_up(hop->id, hop->proxy.host, AJ_LOOKUP_OF_PROXY, on_resolved);
}
