/* The jail's network namespace: a loopback interface, and the sockets that lead out of it. */
#pragma once

#include "common/address.h"

/* The DNS stub's synthetic addresses lie in 198.18.0.0/15. The first is the jail's own. */
extern const AjAddress aj_synthetic_network;
extern const AjAddress aj_jail_address;
#define AJ_SYNTHETIC_BITS (AJ_IPV4_PREFIX_BITS + 15)

/* The relay's port, which is the proxy's with gate = proxy. It is above the ephemeral range. */
#define AJ_PROXY_PORT 61080
#define AJ_PROXY_URL "http://198.18.0.1:" G_STRINGIFY(AJ_PROXY_PORT)

/* Without the jail's address, lookups that use AI_ADDRCONFIG would find nothing. */
gboolean aj_loopback_bring_up(gboolean with_jail_address, GError **error);

/* Returns a bound, non-blocking socket, which listens if it is a stream. Port 0 picks a port. */
int aj_loopback_bind(int type, const AjEndpoint *endpoint, GError **error);

/* Whether an error of aj_loopback_bind() only says that the kernel has no IPv6. */
gboolean aj_loopback_lacks_ipv6(const GError *error);

/* Whether a connection to `address` stays in the jail. */
gboolean aj_loopback_holds(const AjAddress *address);

/* Whether a connection to `address` goes to 127.0.0.1 or ::1. */
gboolean aj_loopback_is_localhost(const AjAddress *address);
