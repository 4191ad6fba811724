#include "helpers/broker/proxy_server.h"

#include <sys/socket.h>

#include "common/fd.h"
#include "helpers/broker/peek.h"
#include "helpers/broker/poller.h"
#include "protocol/broker_protocol.h"

enum {
    MAX_WAITING = 2048,
};

static guint waiting;

static void on_ready(AjPoller *poller)
{
    static const char bad_request[] = "HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n";
    char data[AJ_PROXY_MAX_BYTES];
    gsize length = aj_peek(poller->fd, data);
    gsize head = aj_http1_head_length(data, length);
    AjBrokerMessage message = { .kind = AJ_BROKER_TARGET };
    gboolean is_tunnel = FALSE;

    if (length > 0 && head == 0 && length < sizeof data) {
        aj_peek_await_more_than(poller->fd, length);
        return;
    }

    g_autofree char *host = aj_proxy_read_target(data, head, &message.port, &is_tunnel);
    aj_poller_set(poller, 0);
    if (host == NULL) {
        send(poller->fd, bad_request, strlen(bad_request), MSG_DONTWAIT);
        aj_fd_clear(&poller->fd);
    } else {
        aj_peek_discard(poller->fd, is_tunnel ? head : 0);
        g_strlcpy(message.text, host, sizeof message.text);
        message.is_plain_request = !is_tunnel;
        aj_channel_send(poller->data, &message, poller->fd);
    }
    waiting--;
    g_free(poller);
}

void aj_proxy_server_open(int client, AjChannel *supervisor)
{
    AjPoller *poller = g_new(AjPoller, 1);

    *poller = (AjPoller){ client, on_ready, supervisor, 0 };
    if (waiting < MAX_WAITING && aj_poller_set(poller, EPOLLIN)) {
        waiting++;
    } else {
        aj_fd_clear(&poller->fd);
        g_free(poller);
    }
}
