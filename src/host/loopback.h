/* The jail's network namespace: a loopback interface, and the sockets that lead out of it. */
#pragma once

#include "common/address.h"

/* The stub's made-up addresses lie in 198.18.0.0/15. The first is the jail's own. */
extern const AjAddress aj_synthetic_network;
extern const AjAddress aj_jail_address;
#define AJ_SYNTHETIC_BITS (AJ_IPV4_PREFIX_BITS + 15)

/* With gate = proxy. The port is above those that the kernel hands out. */
#define AJ_PROXY_PORT 61080
#define AJ_PROXY_URL "http://198.18.0.1:" G_STRINGIFY(AJ_PROXY_PORT)

/* Without an address besides 127.0.0.1, getaddrinfo's AI_ADDRCONFIG finds nothing. */
gboolean aj_loopback_bring_up(gboolean with_jail_address, GError **error);

/* A bound, non-blocking socket; a stream one is listening. Port 0 picks one. */
int aj_loopback_bind(int type, const AjEndpoint *endpoint, GError **error);

/* Whether an error of aj_loopback_bind() only says that the kernel has no IPv6. */
gboolean aj_loopback_lacks_ipv6(const GError *error);

/* Whether a connection to `address` stays in the jail. */
gboolean aj_loopback_holds(const AjAddress *address);
