#include "net/listeners.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>

#include "common/fd.h"
#include "host/loopback.h"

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
gboolean aj_listeners_have_at(int listeners, const AjEndpoint *endpoint)
{
    gboolean is_v4 = aj_address_is_v4(&endpoint->address);
    gsize size = is_v4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    struct inet_diag_req_v2 body = {
        is_v4 ? AF_INET : AF_INET6,
        IPPROTO_TCP,
        .id = { g_htons(endpoint->port),
                .idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } },
    };

    memcpy(body.id.idiag_src, endpoint->address.bytes + sizeof endpoint->address - size, size);
    return ask(listeners, 0, body).header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
}

gboolean aj_listeners_have(int listeners, guint16 port)
{
    return aj_listeners_have_at(listeners, &(AjEndpoint){ aj_loopback_v4, port }) ||
           aj_listeners_have_at(listeners, &(AjEndpoint){ aj_loopback_v6, port });
}

gboolean aj_host_listens(guint16 port)
{
    aj_autofd int listeners = aj_listeners_open();

    return aj_listeners_have(listeners, port);
}

gboolean aj_host_serves(const AjEndpoint *dialled)
{
    aj_autofd int listeners = aj_listeners_open();

    return aj_loopback_is_localhost(&dialled->address)
               ? aj_listeners_have(listeners, dialled->port)
               : aj_listeners_have_at(listeners,
                                      &(AjEndpoint){ AJ_IPV4(0, 0, 0, 0), dialled->port });
}

/* A lookup fails in the same way for a missing module as for a missing server. A list does not. */
gboolean aj_listeners_can_be_found(void)
{
    aj_autofd int listeners = aj_listeners_open();
    struct inet_diag_req_v2 in_no_state = { .sdiag_family = AF_INET,
                                            .sdiag_protocol = IPPROTO_TCP };

    return ask(listeners, NLM_F_DUMP, in_no_state).error == 0;
}
