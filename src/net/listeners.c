#include "net/listeners.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>

#include "common/address.h"
#include "common/fd.h"

/* Unlike /proc/net/tcp, this interface does not walk the machine's table of connections. */
int aj_listeners_open(void)
{
    return socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
}

static gboolean serves_loopback(const struct inet_diag_msg *found)
{
    static const AjAddress any_v4 = AJ_IPV4(0, 0, 0, 0);
    static const AjAddress any_v6 = { { 0 } };
    AjAddress bound = any_v4;

    if (found->idiag_family == AF_INET)
        memcpy(bound.bytes + AJ_IPV4_PREFIX_BITS / 8, found->id.idiag_src, sizeof(struct in_addr));
    else
        memcpy(bound.bytes, found->id.idiag_src, sizeof bound.bytes);
    return aj_address_equal(&bound, &aj_loopback_v4) || aj_address_equal(&bound, &aj_loopback_v6) ||
           aj_address_equal(&bound, &any_v4) || aj_address_equal(&bound, &any_v6);
}

static gboolean have_in_family(int listeners, guint8 family, guint16 port)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        { sizeof request, SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP },
        { family, IPPROTO_TCP, .idiag_states = 1 << TCP_LISTEN, .id.idiag_sport = g_htons(port) },
    };
    struct nlmsghdr replies[512];
    gboolean found = FALSE;
    ssize_t length;

    if (send(listeners, &request, sizeof request, 0) < 0)
        return FALSE;
    /* The kernel queues each part as the last is read, so an empty queue is the end. */
    while ((length = recv(listeners, replies, sizeof replies, 0)) > 0)
        for (struct nlmsghdr *reply = replies; NLMSG_OK(reply, length);
             reply = NLMSG_NEXT(reply, length))
            found |= reply->nlmsg_type == SOCK_DIAG_BY_FAMILY && serves_loopback(NLMSG_DATA(reply));
    return found;
}

gboolean aj_listeners_have(int listeners, guint16 port)
{
    return port != 0 &&
           (have_in_family(listeners, AF_INET, port) || have_in_family(listeners, AF_INET6, port));
}

gboolean aj_host_listens(guint16 port)
{
    aj_autofd int listeners = aj_listeners_open();

    return aj_listeners_have(listeners, port);
}
