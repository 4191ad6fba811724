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

static void on_ready(AjPoller *watch)
{
    static const char puzzled[] = "HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n";
    char data[AJ_PROXY_MAX_BYTES];
    gsize length = aj_peek(watch->fd, data);
    gsize head = aj_http1_head_length(data, length);
    AjBrokerMessage wish = { .kind = AJ_BROKER_WANTS };
    gboolean is_tunnel = FALSE;

    if (length > 0 && head == 0 && length < sizeof data) {
        aj_peek_await_more_than(watch->fd, length);
        return;
    }

    g_autofree char *host = aj_proxy_read_target(data, head, &wish.port, &is_tunnel);
    aj_poller_set(watch, 0);
    if (host == NULL) {
        send(watch->fd, puzzled, strlen(puzzled), MSG_DONTWAIT);
        aj_fd_clear(&watch->fd);
    } else {
        aj_peek_discard(watch->fd, is_tunnel ? head : 0);
        g_strlcpy(wish.text, host, sizeof wish.text);
        wish.is_plain_request = !is_tunnel;
        aj_channel_send(watch->data, &wish, watch->fd);
    }
    waiting--;
    g_free(watch);
}

void aj_proxy_server_open(int client, AjChannel *supervisor)
{
    AjPoller *watch = g_new(AjPoller, 1);

    *watch = (AjPoller){ client, on_ready, supervisor, 0 };
    if (waiting < MAX_WAITING && aj_poller_set(watch, EPOLLIN)) {
        waiting++;
    } else {
        aj_fd_clear(&watch->fd);
        g_free(watch);
    }
}
