#include "net/listeners.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>

#include "common/fd.h"

/* Unlike /proc/net/tcp, this interface does not walk the machine's table of connections. */
int aj_listeners_open(void)
{
    return socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
}

typedef struct {
    struct nlmsghdr header;
    struct inet_diag_req_v2 body;
} Request;

/* An error, and the end of a list, both begin with the error's number. */
typedef struct {
    struct nlmsghdr header;
    int error;
} Reply;

/* The kernel has replied by the time that send() returns. The rest of the reply is dropped. */
static Reply ask(int listeners, guint16 flags, struct inet_diag_req_v2 body)
{
    Request request = {
        { sizeof request, SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST | flags }, body
    };
    Reply reply;

    if (send(listeners, &request, sizeof request, 0) < 0 ||
        recv(listeners, &reply, sizeof reply, 0) < (ssize_t)sizeof reply)
        return (Reply){ .header.nlmsg_type = NLMSG_ERROR, .error = -EIO };
    return reply;
}

/* This is the lookup that a new connection gets, so it also finds a server on all addresses. */
static gboolean have_at(int listeners, guint8 family, guint16 port)
{
    struct inet_diag_req_v2 body = {
        family,
        IPPROTO_TCP,
        .id = { g_htons(port), .idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } },
    };

    if (family == AF_INET)
        body.id.idiag_src[0] = g_htonl(INADDR_LOOPBACK);
    else
        body.id.idiag_src[3] = g_htonl(1);
    return ask(listeners, 0, body).header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
}

gboolean aj_listeners_have(int listeners, guint16 port)
{
    return have_at(listeners, AF_INET, port) || have_at(listeners, AF_INET6, port);
}

gboolean aj_host_listens(guint16 port)
{
    aj_autofd int listeners = aj_listeners_open();

    return aj_listeners_have(listeners, port);
}

/* A lookup fails in the same way for a missing module as for a missing server. A list does not. */
gboolean aj_listeners_can_be_found(void)
{
    aj_autofd int listeners = aj_listeners_open();
    struct inet_diag_req_v2 in_no_state = { .sdiag_family = AF_INET,
                                            .sdiag_protocol = IPPROTO_TCP };

    return ask(listeners, NLM_F_DUMP, in_no_state).error == 0;
}
