#include "helpers/broker/proxy_messages.h"

#include "common/error.h"
#include "protocol/broker_protocol.h"

/* These headers are meant for the next hop alone. */
#define CONNECTION_HEADERS "connection keep-alive proxy-*"

static gboolean matches(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, G_REGEX_RAW | G_REGEX_CASELESS, 0);
}

static char *make_login(const char *escaped)
{
    g_autofree char *plain = g_uri_unescape_string(escaped, NULL);
    const char *login = plain != NULL ? plain : escaped;
    g_autofree char *whole = g_strconcat(login, strchr(login, ':') == NULL ? ":" : "", NULL);
    g_autofree char *encoded = g_base64_encode((const guchar *)whole, strlen(whole));

    return g_strdup_printf("Proxy-Authorization: Basic %s\r\n", encoded);
}

/* Free *host afterwards, even on failure. */
static gboolean split_authority(const char *authority, guint16 default_port, char **host,
                                guint16 *port)
{
    g_autofree char *url = g_strconcat("http://", authority, NULL);
    int number;

    if (!g_uri_split_network(g_strchomp(url), G_URI_FLAGS_NONE, NULL, host, &number, NULL))
        return FALSE;
    *port = number < 0 ? default_port : number;
    return **host != '\0' && *port != 0;
}

gboolean aj_proxy_parse(const char *url, AjProxy *proxy, GError **error)
{
    const char *separator = strstr(url, "://");
    const char *start = separator == NULL ? url : separator + 3;
    /* Look for the last @, since passwords often hold an unescaped one. */
    const char *at = strrchr(start, '@');
    g_autofree char *login = at == NULL ? NULL : g_strndup(start, at - start);

    *proxy = (AjProxy){ 0 };
    if (separator != NULL && g_ascii_strncasecmp(url, "http://", strlen("http://")) != 0)
        return aj_fail(error, "only an http:// proxy can be used");
    if (!split_authority(at == NULL ? start : at + 1, 80, &proxy->host, &proxy->port))
        return aj_fail(error, "it is not of the form http://[USER:PASSWORD@]HOST[:PORT]");

    proxy->login = login == NULL ? g_strdup("") : make_login(login);
    return TRUE;
}

void aj_proxy_clear(AjProxy *proxy)
{
    g_clear_pointer(&proxy->host, g_free);
    g_clear_pointer(&proxy->login, g_free);
}

AjClientKind aj_proxy_sniff(const char *data, gsize length)
{
    const char *newline = memchr(data, '\n', length);
    g_autofree char *line = g_strndup(data, newline == NULL ? length : (gsize)(newline - data));

    if (length >= 2 && data[0] == 0x16 && data[1] == 3)
        return AJ_CLIENT_TLS;
    if (newline != NULL)
        return matches("^[a-z]+ \\S+ HTTP/1\\.[01]\\r\\z", line) ? AJ_CLIENT_HTTP : AJ_CLIENT_OTHER;
    return strlen(line) == length && matches("^(\\x16|[a-z]*|[a-z]+ [ -~]*\\r?)\\z", line)
               ? AJ_CLIENT_UNDECIDED
               : AJ_CLIENT_OTHER;
}

GString *aj_proxy_tunnel_request(const AjProxy *proxy, const char *authority)
{
    GString *request = g_string_new(NULL);

    g_string_printf(request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", authority, authority,
                    proxy->login);
    return request;
}

static gboolean can_forward(const AjHttpRequest *request)
{
    /* TRACE is missing, because its answer could quote the login. */
    static const char *const methods[] = { "GET",   "HEAD",   "POST",    "PUT",
                                           "PATCH", "DELETE", "OPTIONS", NULL };
    const char *protocol;
    guint upgrades = aj_http_find_header(request, "upgrade", &protocol);

    /* Some servers read any punctuation in a name as '-', and would obey Transfer.Encoding. */
    for (guint i = 0; i < request->names->len; i++)
        if (!matches("^[-\\w]+\\z", request->names->pdata[i]))
            return FALSE;

    /* An offer of h2c can be dropped. Any other upgrade needs a tunnel. */
    return g_strv_contains(methods, request->method) && !request->is_chunked &&
           (upgrades == 0 || (upgrades == 1 && g_ascii_strcasecmp(protocol, "h2c") == 0));
}

GString *aj_proxy_forward_request(const AjProxy *proxy, const char *authority, const char *head,
                                  gsize length, gsize *body_length)
{
    g_auto(AjHttpRequest) request = { 0 };

    if (!aj_http1_parse(head, length, &request, NULL) || !can_forward(&request) ||
        length + request.body_length > AJ_PROXY_MAX_BYTES)
        return NULL;

    int authority_length = (int)strlen(authority) - (g_str_has_suffix(authority, ":80") ? 3 : 0);
    g_autofree char *origin = g_strdup_printf("http://%.*s", authority_length, authority);
    g_autofree char *added = g_strconcat(proxy->login, "Connection: close\r\n", NULL);
    GString *out = g_string_new(NULL);

    /* With Max-Forwards the proxy would answer by itself. */
    aj_http_remove_headers(&request,
                           CONNECTION_HEADERS " max-forwards expect upgrade http2-settings");
    aj_http1_format(&request, origin, added, out);
    *body_length = request.body_length;
    return out;
}

guint aj_proxy_status(const char *head, gsize length)
{
    g_autofree char *start = g_strndup(head, MIN(length, sizeof "HTTP/1.1 200"));

    return matches("^HTTP/1\\.[01] \\d{3}[ \\r]", start) ? strtoul(strchr(start, ' '), NULL, 10)
                                                         : 0;
}

char *aj_proxy_strip_reply(const char *head, gsize length)
{
    g_autofree char *text = g_strndup(head, length);
    g_auto(GStrv) lines = g_strsplit(text, "\r\n", -1);
    GString *reply = g_string_new(NULL);

    g_string_printf(reply, "HTTP/1.1 %u Error\r\n", aj_proxy_status(head, length));
    for (char **line = lines; *line != NULL; line++)
        if (matches("^(www-authenticate|retry-after|content-range|allow):[ -~]*\\z", *line))
            g_string_append_printf(reply, "%s\r\n", *line);
    g_string_append(reply, "Content-Length: 0\r\nConnection: close\r\n\r\n");
    return g_string_free(reply, FALSE);
}

char *aj_proxy_read_target(const char *head, gsize length, guint16 *port, gboolean *is_tunnel)
{
    static const char allowed[] = G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "-_.:[]";
    g_auto(AjHttpRequest) request = { 0 };
    g_autofree char *host = NULL;

    if (!aj_http1_parse(head, length, &request, NULL) || request.authority == NULL ||
        request.authority[strspn(request.authority, allowed)] != '\0')
        return NULL;
    *is_tunnel = strcmp(request.method, "CONNECT") == 0;
    return split_authority(request.authority, *is_tunnel ? 443 : 80, &host, port) &&
                   strlen(host) < AJ_BROKER_MAX_TEXT
               ? g_steal_pointer(&host)
               : NULL;
}

GString *aj_proxy_direct_request(const char *head, gsize length)
{
    g_auto(AjHttpRequest) request = { 0 };

    if (!aj_http1_parse(head, length, &request, NULL))
        return NULL;

    GString *out = g_string_new(NULL);
    aj_http_remove_headers(&request, CONNECTION_HEADERS);
    aj_http1_format(&request, "", "Connection: close\r\n", out);
    return out;
}
