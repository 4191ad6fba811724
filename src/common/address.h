/* IP addresses. IPv4 is stored as IPv4-mapped IPv6, so that each address has one form. */
#pragma once

#include <glib.h>
#include <netinet/in.h>

typedef struct {
    guint8 bytes[16];
} AjAddress;

typedef struct {
    AjAddress address;
    guint16 port;
} AjEndpoint;

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} AjSockaddr;

/* clang-format off */
#define AJ_IPV4(a, b, c, d) { { [10] = 0xff, 0xff, a, b, c, d } }
/* clang-format on */
#define AJ_IPV4_PREFIX_BITS 96

extern const AjAddress aj_loopback_v4;
extern const AjAddress aj_loopback_v6;

/* Takes dotted decimal and IPv6 only: no octal, hexadecimal or shortened IPv4. */
gboolean aj_address_parse(const char *text, AjAddress *address);
char *aj_address_format(const AjAddress *address);

gboolean aj_address_is_v4(const AjAddress *address);
gboolean aj_address_equal(const AjAddress *a, const AjAddress *b);

/* `bits` is out of 128, also for IPv4. An IPv6 prefix never holds an IPv4 address. */
gboolean aj_address_in_prefix(const AjAddress *address, const AjAddress *prefix, guint bits);

gboolean aj_endpoint_from_sockaddr(const struct sockaddr *source, socklen_t length,
                                   AjEndpoint *endpoint);

/* `family` is AF_UNSPEC for the address's own. Returns the length. */
socklen_t aj_endpoint_to_sockaddr(const AjEndpoint *endpoint, int family, AjSockaddr *target);

/* "192.0.2.1:443" or "[2001:db8::1]:443". */
char *aj_endpoint_format(const AjEndpoint *endpoint);
