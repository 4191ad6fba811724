#include "helpers/broker/dialer.h"

#include <errno.h>
#include <netinet/tcp.h>

#include "common/fd.h"
#include "helpers/broker/poller.h"
#include "protocol/broker_protocol.h"

enum {
    HEAD_START_MS = 250, /* as RFC 8305 advises */
    KEEP_ALIVE_SECONDS = 60,
};

struct AjDialer {
    AjAddress addresses[AJ_BROKER_MAX_ADDRESSES];
    AjPoller attempts[AJ_BROKER_MAX_ADDRESSES];
    guint count;
    guint started;
    guint under_way;
    guint16 port;
    int failure;
    guint timer;
    AjDialed done;
    gpointer data;
};

static void start_next(AjDialer *dialer);

static gboolean on_timer(gpointer data)
{
    AjDialer *dialer = data;

    dialer->timer = 0;
    if (dialer->started < dialer->count)
        start_next(dialer);
    else
        dialer->done(-1, dialer->failure, dialer->data);
    return G_SOURCE_REMOVE;
}

static void on_attempt_over(AjPoller *attempt)
{
    AjDialer *dialer = attempt->data;
    socklen_t length = sizeof dialer->failure;

    aj_poller_set(attempt, 0);
    dialer->under_way--;
    if (getsockopt(attempt->fd, SOL_SOCKET, SO_ERROR, &dialer->failure, &length) < 0)
        dialer->failure = errno;

    if (dialer->failure == 0) {
        /* The client's keep-alive probes end at the broker, so send our own. */
        setsockopt(attempt->fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
        setsockopt(attempt->fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){ KEEP_ALIVE_SECONDS },
                   sizeof(int));
        dialer->done(aj_fd_steal(&attempt->fd), 0, dialer->data);
    } else {
        aj_fd_clear(&attempt->fd);
        start_next(dialer);
    }
}

/* Alternates between IPv4 and IPv6, so that a broken family delays only one attempt. */
static void prefer_other_family(AjDialer *dialer)
{
    AjAddress *next = &dialer->addresses[dialer->started];

    for (AjAddress *later = next; dialer->started > 0 && later < dialer->addresses + dialer->count;
         later++) {
        if (aj_address_is_v4(later) != aj_address_is_v4(next - 1)) {
            AjAddress chosen = *later;

            *later = *next;
            *next = chosen;
            return;
        }
    }
}

static gboolean start_attempt(AjDialer *dialer)
{
    prefer_other_family(dialer);

    AjEndpoint endpoint = { dialer->addresses[dialer->started], dialer->port };
    AjPoller *attempt = &dialer->attempts[dialer->started++];
    AjSockaddr address;
    socklen_t length = aj_endpoint_to_sockaddr(&endpoint, AF_UNSPEC, &address);

    *attempt = (AjPoller){ .ready = on_attempt_over, .data = dialer };
    attempt->fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (attempt->fd >= 0 &&
        (connect(attempt->fd, &address.any, length) == 0 || errno == EINPROGRESS) &&
        aj_poller_set(attempt, EPOLLOUT)) {
        dialer->under_way++;
        return TRUE;
    }
    dialer->failure = errno;
    aj_fd_clear(&attempt->fd);
    return FALSE;
}

static void start_next(AjDialer *dialer)
{
    while (dialer->started < dialer->count && !start_attempt(dialer))
        continue;

    g_clear_handle_id(&dialer->timer, g_source_remove);
    if (dialer->started < dialer->count)
        dialer->timer = g_timeout_add(HEAD_START_MS, on_timer, dialer);
    else if (dialer->under_way == 0)
        dialer->timer = g_timeout_add(0, on_timer, dialer);
}

AjDialer *aj_dialer_new(const AjAddress *addresses, guint count, guint16 port, AjDialed done,
                        gpointer data)
{
    AjDialer *dialer = g_new(AjDialer, 1);

    *dialer = (AjDialer){ .count = count, .port = port, .done = done, .data = data };
    memcpy(dialer->addresses, addresses, count * sizeof *addresses);
    start_next(dialer);
    return dialer;
}

void aj_dialer_free(AjDialer *dialer)
{
    for (guint i = 0; i < dialer->started; i++) {
        aj_poller_set(&dialer->attempts[i], 0);
        aj_fd_clear(&dialer->attempts[i].fd);
    }
    g_clear_handle_id(&dialer->timer, g_source_remove);
    g_free(dialer);
}
