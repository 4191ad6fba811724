#include "helpers/keeper/request_policy.h"

#include "common/address.h"
#include "common/error.h"
#include "common/hostname.h"
#include "helpers/http/http1.h"

/* Some servers take the method or the path from these. */
#define OVERRIDING_HEADERS                                                                         \
    "x-http-method x-http-method-override x-method-override x-original-url x-rewrite-url"

static gboolean names_server(const char *authority, const char *host, guint16 port)
{
    const char *bracket = *authority == '[' ? strchr(authority, ']') : NULL;
    const char *rest = bracket != NULL ? bracket + 1 : strchrnul(authority, ':');
    g_autofree char *written = bracket != NULL ? g_strndup(authority + 1, bracket - authority - 1)
                                               : g_strndup(authority, rest - authority);
    AjAddress address;
    g_autofree char *name = aj_address_parse(written, &address)
                                ? aj_address_format(&address)
                                : aj_hostname_normalize(authority, rest - authority);
    g_autofree char *wanted = g_strdup_printf(":%u", port);

    return name != NULL && aj_hostname_is_same(name, host) &&
           (*rest == '\0' || strcmp(rest, wanted) == 0);
}

static gboolean has_body(const AjHttpRequest *request)
{
    return request->is_chunked || request->body_length > 0;
}

gboolean aj_http_request_check(AjHttpRequest *request, const char *host, guint16 port,
                               GError **error)
{
    const char *method = request->method;
    const char *value;

    /* CONNECT would open a tunnel. TRACE and TRACK would echo the secret. */
    if (strcmp(method, "CONNECT") == 0 || g_str_has_prefix(method, "TRAC"))
        return aj_fail(error, "%.20s is not passed on", method);
    if (request->authority != NULL && !names_server(request->authority, host, port))
        return aj_fail(error, "the request's URL is not on %s", host);
    if (aj_http_find_header(request, "host", &value) != 1 || !names_server(value, host, port))
        return aj_fail(error, "the request needs one Host header, and that must name %s", host);

    /* Any other protocol, such as h2c, would carry requests that no rule sees. */
    gboolean is_websocket = aj_http_find_header(request, "upgrade", &value) == 1 &&
                            g_ascii_strcasecmp(value, "websocket") == 0;
    if (!is_websocket)
        aj_http_remove_headers(request, "upgrade");

    if ((is_websocket && has_body(request)) || aj_http_find_header(request, "connection", NULL) > 1)
        return aj_fail(error, AJ_HTTP1_AMBIGUOUS_BODY);
    return TRUE;
}

gboolean aj_http_request_must_be_last(const AjHttpRequest *request)
{
    /* A proxy's client would send its next request, for any host, on the same connection. */
    if (request->authority != NULL)
        return TRUE;
    /* A server may ignore the body of these requests, and then read it as the next request. */
    return has_body(request) &&
           (strcmp(request->method, "GET") == 0 || strcmp(request->method, "HEAD") == 0);
}

/* Decodes the unreserved characters of RFC 3986. Returns NULL for a malformed escape. */
static char *normalize_escapes(const char *path)
{
    g_autoptr(GString) out = g_string_new(NULL);

    for (; *path != '\0'; path++) {
        if (*path != '%') {
            g_string_append_c(out, *path);
            continue;
        }
        if (!g_ascii_isxdigit(path[1]) || !g_ascii_isxdigit(path[2]))
            return NULL;

        int byte = g_ascii_xdigit_value(path[1]) * 16 + g_ascii_xdigit_value(path[2]);
        gboolean is_unreserved = g_ascii_isalnum(byte) || (byte != 0 && strchr("-._~", byte));
        g_string_append_printf(out, is_unreserved ? "%c" : "%%%02X", byte);
        path += 2;
    }
    return g_strdup(out->str);
}

static char *remove_dots(const char *path)
{
    g_auto(GStrv) segments = g_strsplit(path + 1, "/", -1);
    GString *out = g_string_new(NULL);
    gboolean is_directory = TRUE;

    for (char **segment = segments; *segment != NULL; segment++) {
        gboolean goes_up = strcmp(*segment, "..") == 0;

        is_directory = goes_up || **segment == '\0' || strcmp(*segment, ".") == 0;
        if (goes_up && out->len > 0)
            g_string_truncate(out, strrchr(out->str, '/') - out->str);
        else if (!is_directory)
            g_string_append_printf(out, "/%s", *segment);
    }
    return g_string_free(is_directory ? g_string_append_c(out, '/') : out, FALSE);
}

gboolean aj_http_request_normalize(AjHttpRequest *request, GError **error)
{
    if (aj_http_find_header(request, OVERRIDING_HEADERS, NULL) > 0)
        return aj_fail(error, "a header overrides the request's method or path");

    g_autofree char *query = normalize_escapes(request->query);
    if (g_regex_match_simple("[?&;][_. +]method[=%[]", query != NULL ? query : "?_method=",
                             G_REGEX_RAW | G_REGEX_CASELESS, 0))
        return aj_fail(error, "the request's query has a bad escape, or overrides its method");

    g_autofree char *escaped = normalize_escapes(request->path);
    g_autofree char *path = escaped == NULL ? NULL : remove_dots(escaped);
    g_autofree char *decoded = path == NULL ? NULL : g_uri_unescape_string(path, NULL);
    g_autofree char *again = decoded == NULL ? NULL : remove_dots(decoded);

    /* Servers differ on an escaped slash, a backslash and a ';'. */
    if (again == NULL || strcmp(again, decoded) != 0 || aj_http_has_control(decoded, '\0') ||
        strchr(decoded, '\\') != NULL || strchr(decoded, ';') != NULL)
        return aj_fail(error, "the request's path is ambiguous");

    g_free(request->path);
    request->path = g_steal_pointer(&path);
    return TRUE;
}
