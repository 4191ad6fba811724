#include "host/loopback.h"

#include <net/if.h>
#include <sys/ioctl.h>

#include "common/error.h"
#include "common/fd.h"

const AjAddress aj_synthetic_network = AJ_IPV4(198, 18, 0, 0);
const AjAddress aj_jail_address = AJ_IPV4(198, 18, 0, 1);

static gboolean set_alias(int fd, gulong request, AjAddress address)
{
    struct ifreq alias = { .ifr_name = "lo:jail" };
    AjSockaddr value;

    aj_endpoint_to_sockaddr(&(AjEndpoint){ address, 0 }, AF_INET, &value);
    alias.ifr_addr = value.any;
    return ioctl(fd, request, &alias) == 0;
}

gboolean aj_loopback_bring_up(gboolean with_jail_address, GError **error)
{
    static const AjAddress single_host = AJ_IPV4(255, 255, 255, 255);
    aj_autofd int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP };

    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) < 0)
        return aj_fail_errno(error, "cannot bring up the jail's loopback interface");
    if (with_jail_address && (!set_alias(fd, SIOCSIFADDR, aj_jail_address) ||
                              !set_alias(fd, SIOCSIFNETMASK, single_host)))
        return aj_fail_errno(error, "cannot give the jail its address");
    return TRUE;
}

int aj_loopback_bind(int type, const AjEndpoint *endpoint, GError **error)
{
    AjSockaddr address;
    socklen_t length = aj_endpoint_to_sockaddr(endpoint, AF_UNSPEC, &address);
    aj_autofd int fd = socket(address.any.sa_family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    /* Connections of an earlier run may linger on the host. */
    if (type == SOCK_STREAM)
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
    if (fd >= 0 && bind(fd, &address.any, length) == 0 &&
        (type != SOCK_STREAM || listen(fd, SOMAXCONN) == 0))
        return aj_fd_steal(&fd);

    int failure = errno;
    g_autofree char *name = aj_endpoint_format(endpoint);
    aj_error_set(error, failure, "cannot listen on %s in the jail", name);
    return -1;
}

gboolean aj_loopback_lacks_ipv6(const GError *error)
{
    return g_error_matches(error, AJ_ERROR, EAFNOSUPPORT) ||
           g_error_matches(error, AJ_ERROR, EADDRNOTAVAIL);
}

gboolean aj_loopback_holds(const AjAddress *address)
{
    return aj_loopback_is_localhost(address) || aj_address_equal(address, &aj_jail_address) ||
           aj_address_in_prefix(address, &aj_loopback_v4, AJ_IPV4_PREFIX_BITS + 8);
}

gboolean aj_loopback_is_localhost(const AjAddress *address)
{
    static const AjAddress any_v4 = AJ_IPV4(0, 0, 0, 0);
    static const AjAddress any_v6 = { { 0 } };

    return aj_address_equal(address, &aj_loopback_v4) || aj_address_equal(address, &any_v4) ||
           aj_address_equal(address, &aj_loopback_v6) || aj_address_equal(address, &any_v6);
}
