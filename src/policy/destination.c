#include "policy/destination.h"

#include <arpa/inet.h>

#include "common/error.h"
#include "common/hostname.h"

static const struct {
    const char *scheme;
    int port;
} schemes[] = {
    { "https", 443 }, { "http", 80 }, { "wss", 443 }, { "ws", 80 }, { "ssh", 22 }, { "git", 9418 },
};

static gboolean parse_port(const char *text, int *port, GError **error)
{
    guint64 number;

    if (strcmp(text, "*") == 0)
        *port = AJ_PORT_ANY;
    else if (g_ascii_string_to_unsigned(text, 10, 1, G_MAXUINT16, &number, NULL))
        *port = (int)number;
    else
        return aj_fail(error, "'%s' is not a port; write one number from 1 to 65535, or *", text);
    return TRUE;
}

static gboolean parse_prefix_length(const char *text, gboolean dotted, AjDestination *destination,
                                    GError **error)
{
    guint offset = dotted ? AJ_IPV4_PREFIX_BITS : 0;
    guint64 bits;

    if (!g_ascii_string_to_unsigned(text, 10, 0, 128 - offset, &bits, NULL) ||
        (aj_address_is_v4(&destination->address) && offset + bits < AJ_IPV4_PREFIX_BITS))
        return aj_fail(error, "'/%s' is not a prefix length; write it as in 192.0.2.0/24", text);

    destination->bits = offset + bits;
    for (guint bit = destination->bits; bit < 128; bit++)
        destination->address.bytes[bit / 8] &= ~(0x80 >> bit % 8);
    return TRUE;
}

static gboolean fail_with_path(const char *host, GError **error)
{
    return aj_fail(error, "a rule cannot have a path, since it covers the whole host; write %s",
                   host);
}

static gboolean parse_name(const char *host, AjDestination *destination, GError **error)
{
    gboolean subdomains = g_str_has_prefix(host, "*.");
    /* GLib would read and write past the end of broken UTF-8. */
    g_autofree char *ascii =
        g_utf8_validate(host, -1, NULL) ? g_hostname_to_ascii(subdomains ? host + 2 : host) : NULL;
    struct in_addr number;

    destination->kind = subdomains ? AJ_HOST_SUBDOMAINS : AJ_HOST_NAME;
    destination->name = ascii == NULL ? NULL : aj_hostname_normalize(ascii, strlen(ascii));
    if (destination->name != NULL)
        return TRUE;

    if (strchr(host, ' ') == NULL && inet_aton(host, &number) != 0)
        return aj_fail(error,
                       "'%s' is an ambiguous way to spell an address; if you mean %s, write that",
                       host, inet_ntoa(number));
    return aj_fail(
        error, "'%s' is not a host; write one name, *.DOMAIN, address or ADDRESS/BITS to a rule",
        host);
}

static gboolean parse_host(const char *host, const char *prefix_length, AjDestination *destination,
                           GError **error)
{
    if (aj_address_parse(host, &destination->address)) {
        destination->kind = AJ_HOST_PREFIX;
        destination->bits = 128;
        return prefix_length == NULL ||
               parse_prefix_length(prefix_length, strchr(host, ':') == NULL, destination, error);
    }
    if (prefix_length != NULL && *prefix_length != '\0')
        return fail_with_path(host, error);
    if (strcmp(host, "*") != 0)
        return parse_name(host, destination, error);
    destination->kind = AJ_HOST_ANY;
    return TRUE;
}

/* Ends `text` at the first `separator`, and returns what followed. */
static char *cut_at(char *text, char separator)
{
    char *found = strchr(text, separator);

    if (found == NULL)
        return NULL;
    *found = '\0';
    return found + 1;
}

/* HOST[/BITS][:PORT], where an IPv6 host needs brackets only if a port follows it directly. */
static gboolean parse_host_and_port(char *host, AjDestination *destination, GError **error)
{
    char *bits = cut_at(host, '/');
    char *port = bits == NULL ? NULL : cut_at(bits, ':');

    if (*host == '[') {
        char *rest = cut_at(bits != NULL && strchr(bits, ']') != NULL ? bits : host, ']');

        if (rest == NULL || (*rest != '\0' && *rest != ':') || strchr(host, ':') == NULL)
            return aj_fail(error, "cannot read the IPv6 address; write it as in [2001:db8::1]:443");
        port = *rest == ':' ? rest + 1 : port;
        host++;
    } else if (port == NULL && strchr(host, ':') == strrchr(host, ':')) {
        port = cut_at(host, ':');
    }
    return parse_host(host, bits, destination, error) &&
           (port == NULL || parse_port(port, &destination->port, error));
}

static gboolean parse_url(const char *scheme, char *authority, gboolean ignore_path,
                          AjDestination *destination, GError **error)
{
    char *path = authority + strcspn(authority, "/?#");
    gboolean has_path = *path != '\0' && strcmp(path, "/") != 0;

    *path = '\0';
    if (strchr(authority, '@') != NULL)
        authority = strrchr(authority, '@') + 1;
    if (has_path && !ignore_path)
        return fail_with_path(authority, error);

    for (gsize i = 0; i < G_N_ELEMENTS(schemes); i++)
        if (g_ascii_strcasecmp(scheme, schemes[i].scheme) == 0)
            destination->port = schemes[i].port;
    if (!parse_host_and_port(authority, destination, error))
        return FALSE;
    if (destination->port == AJ_PORT_WEB)
        return aj_fail(error, "the port of %s:// is not known; write HOST:PORT", scheme);
    return TRUE;
}

static gboolean is_localhost(const AjDestination *destination)
{
    if (destination->kind == AJ_HOST_NAME)
        return strcmp(destination->name, "localhost") == 0;
    return destination->kind == AJ_HOST_PREFIX && destination->bits == 128 &&
           (aj_address_equal(&destination->address, &aj_loopback_v4) ||
            aj_address_equal(&destination->address, &aj_loopback_v6));
}

gboolean aj_destination_parse(const char *text, gboolean ignore_path, AjDestination *destination,
                              GError **error)
{
    g_autofree char *copy = g_strdup(text);
    char *separator = strstr(copy, "://");

    *destination = (AjDestination){ .port = AJ_PORT_WEB };
    if (separator != NULL)
        *separator = '\0';
    if (separator != NULL ? !parse_url(copy, separator + 3, ignore_path, destination, error)
                          : !parse_host_and_port(copy, destination, error))
        return FALSE;

    if (!is_localhost(destination))
        return TRUE;
    destination->kind = AJ_HOST_LOCALHOST;
    destination->bits = 128;
    if (destination->port == AJ_PORT_ANY)
        return aj_fail(error, "localhost:* would open every server of the host's; name each port, "
                              "as in localhost:5432, or write localhost = ask");
    return TRUE;
}

void aj_destination_clear(AjDestination *destination)
{
    g_clear_pointer(&destination->name, g_free);
}

static char *format_prefix(const AjDestination *destination)
{
    gboolean v4 = aj_address_is_v4(&destination->address);
    g_autofree char *address = aj_address_format(&destination->address);
    GString *text = g_string_new(NULL);

    g_string_printf(text, v4 ? "%s" : "[%s]", address);
    if (destination->bits < 128)
        g_string_append_printf(text, "/%u", destination->bits - (v4 ? AJ_IPV4_PREFIX_BITS : 0));
    return g_string_free(text, FALSE);
}

static char *format_host(const AjDestination *destination)
{
    switch (destination->kind) {
    case AJ_HOST_SUBDOMAINS:
        return g_strconcat("*.", destination->name, NULL);
    case AJ_HOST_NAME:
        return g_strdup(destination->name);
    case AJ_HOST_PREFIX:
        return format_prefix(destination);
    case AJ_HOST_LOCALHOST:
        return g_strdup("localhost");
    default:
        return g_strdup("*");
    }
}

char *aj_destination_format(const AjDestination *destination)
{
    g_autofree char *host = format_host(destination);

    if (destination->port == AJ_PORT_WEB)
        return g_steal_pointer(&host);
    if (destination->port == AJ_PORT_ANY)
        return g_strconcat(host, ":*", NULL);
    return g_strdup_printf("%s:%d", host, destination->port);
}

gboolean aj_destination_has_port(const AjDestination *destination, guint16 port)
{
    if (destination->port == AJ_PORT_WEB)
        return port == 443 || port == 80;
    return destination->port == AJ_PORT_ANY || destination->port == port;
}

gboolean aj_destination_is_named(const AjDestination *destination)
{
    return destination->kind == AJ_HOST_NAME || destination->kind == AJ_HOST_SUBDOMAINS;
}

gboolean aj_destination_has_server(const AjDestination *destination, const char *name, guint16 port)
{
    return aj_destination_has_port(destination, port) &&
           (destination->kind == AJ_HOST_NAME ? strcmp(destination->name, name) == 0
                                              : aj_hostname_is_under(name, destination->name));
}

guint aj_destination_specificity(const AjDestination *destination)
{
    guint host = 0;

    if (destination->kind == AJ_HOST_NAME)
        host = 1000;
    else if (destination->kind == AJ_HOST_SUBDOMAINS)
        host = strlen(destination->name);
    else if (destination->kind != AJ_HOST_ANY)
        host = destination->bits + 1;
    return host * 2 + (destination->port != AJ_PORT_ANY);
}
