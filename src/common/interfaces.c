#include "common/interfaces.h"

#include <errno.h>
#include <ifaddrs.h>
#include <linux/rtnetlink.h>

#include "common/fd.h"

static int subscribe(void)
{
    struct sockaddr_nl groups = { .nl_family = AF_NETLINK,
                                  .nl_groups = RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR };
    aj_autofd int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);

    return fd >= 0 && bind(fd, (struct sockaddr *)&groups, sizeof groups) == 0 ? aj_fd_steal(&fd)
                                                                               : -1;
}

/* Whether any address may have changed since the last call. Listing them each time is slow. */
static gboolean may_have_changed(void)
{
    static int events = -1;

    if (events >= 0 && recv(events, NULL, 0, 0) < 0 && errno == EAGAIN)
        return FALSE;
    aj_fd_clear(&events); /* Closing drops the queued events. */
    events = subscribe();
    return TRUE;
}

gboolean aj_interfaces_have(const AjAddress *address)
{
    static struct ifaddrs *interfaces;

    if (may_have_changed())
        g_clear_pointer(&interfaces, freeifaddrs);
    if (interfaces == NULL && getifaddrs(&interfaces) < 0)
        return TRUE;

    for (const struct ifaddrs *each = interfaces; each != NULL; each = each->ifa_next) {
        AjEndpoint own;

        if (each->ifa_addr != NULL &&
            aj_endpoint_from_sockaddr(each->ifa_addr, sizeof(AjSockaddr), &own) &&
            aj_address_equal(&own.address, address))
            return TRUE;
    }
    return FALSE;
}
