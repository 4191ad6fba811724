#include "common/address.h"

#include <arpa/inet.h>

const AjAddress aj_loopback_v4 = AJ_IPV4(127, 0, 0, 1);
const AjAddress aj_loopback_v6 = { { [15] = 1 } };

static const AjAddress any_v4 = AJ_IPV4(0, 0, 0, 0);

enum {
    V4_OFFSET = AJ_IPV4_PREFIX_BITS / 8,
};

gboolean aj_address_parse(const char *text, AjAddress *address)
{
    *address = any_v4;
    return inet_pton(AF_INET, text, address->bytes + V4_OFFSET) == 1 ||
           inet_pton(AF_INET6, text, address->bytes) == 1;
}

char *aj_address_format(const AjAddress *address)
{
    char text[INET6_ADDRSTRLEN];

    if (aj_address_is_v4(address))
        return g_strdup(inet_ntop(AF_INET, address->bytes + V4_OFFSET, text, sizeof text));
    return g_strdup(inet_ntop(AF_INET6, address->bytes, text, sizeof text));
}

gboolean aj_address_is_v4(const AjAddress *address)
{
    return memcmp(address->bytes, any_v4.bytes, V4_OFFSET) == 0;
}

gboolean aj_address_equal(const AjAddress *a, const AjAddress *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

gboolean aj_address_in_prefix(const AjAddress *address, const AjAddress *prefix, guint bits)
{
    guint whole = bits / 8;
    guint rest = bits % 8;

    if (aj_address_is_v4(address) != aj_address_is_v4(prefix) ||
        memcmp(address->bytes, prefix->bytes, whole) != 0)
        return FALSE;
    return rest == 0 || (address->bytes[whole] ^ prefix->bytes[whole]) >> (8 - rest) == 0;
}

gboolean aj_endpoint_from_sockaddr(const struct sockaddr *source, socklen_t length,
                                   AjEndpoint *endpoint)
{
    if (source->sa_family == AF_INET && length >= sizeof(struct sockaddr_in)) {
        const struct sockaddr_in *v4 = (const void *)source;

        *endpoint = (AjEndpoint){ any_v4, ntohs(v4->sin_port) };
        memcpy(endpoint->address.bytes + V4_OFFSET, &v4->sin_addr, sizeof v4->sin_addr);
        return TRUE;
    }
    /* The kernel also accepts a sockaddr_in6 that ends before sin6_scope_id. */
    if (source->sa_family == AF_INET6 && length >= offsetof(struct sockaddr_in6, sin6_scope_id)) {
        const struct sockaddr_in6 *v6 = (const void *)source;

        endpoint->port = ntohs(v6->sin6_port);
        memcpy(endpoint->address.bytes, &v6->sin6_addr, sizeof v6->sin6_addr);
        return TRUE;
    }
    return FALSE;
}

socklen_t aj_endpoint_to_sockaddr(const AjEndpoint *endpoint, int family, AjSockaddr *target)
{
    memset(target, 0, sizeof *target);
    if (family != AF_INET6 && aj_address_is_v4(&endpoint->address)) {
        target->v4.sin_family = AF_INET;
        target->v4.sin_port = htons(endpoint->port);
        memcpy(&target->v4.sin_addr, endpoint->address.bytes + V4_OFFSET, sizeof(struct in_addr));
        return sizeof target->v4;
    }
    target->v6.sin6_family = AF_INET6;
    target->v6.sin6_port = htons(endpoint->port);
    memcpy(&target->v6.sin6_addr, endpoint->address.bytes, sizeof target->v6.sin6_addr);
    return sizeof target->v6;
}

char *aj_endpoint_format(const AjEndpoint *endpoint)
{
    g_autofree char *address = aj_address_format(&endpoint->address);

    if (aj_address_is_v4(&endpoint->address))
        return g_strdup_printf("%s:%u", address, endpoint->port);
    return g_strdup_printf("[%s]:%u", address, endpoint->port);
}
