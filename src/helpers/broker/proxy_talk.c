#include "helpers/broker/proxy_talk.h"

#include "common/error.h"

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

gboolean aj_proxy_parse(const char *url, AjProxy *proxy, GError **error)
{
    const char *separator = strstr(url, "://");
    const char *start = separator == NULL ? url : separator + 3;
    /* People leave an @ in a password unescaped. */
    const char *at = strrchr(start, '@');
    g_autofree char *login = at == NULL ? NULL : g_strndup(start, at - start);
    g_autofree char *bare = g_strconcat("http://", at == NULL ? start : at + 1, NULL);
    int port;

    *proxy = (AjProxy){ 0 };
    if (separator != NULL && g_ascii_strncasecmp(url, "http://", strlen("http://")) != 0)
        return aj_fail(error, "only an http:// proxy can be used");
    if (!g_uri_split_network(g_strstrip(bare), G_URI_FLAGS_NONE, NULL, &proxy->host, &port, NULL) ||
        *proxy->host == '\0' || port == 0)
        return aj_fail(error, "it is not of the form http://[USER:PASSWORD@]HOST[:PORT]");

    proxy->port = port < 0 ? 80 : port;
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

gsize aj_proxy_head_length(const char *data, gsize length)
{
    const char *end = memmem(data, length, "\r\n\r\n", 4);

    return end == NULL ? 0 : end + 4 - data;
}

GString *aj_proxy_tunnel_request(const AjProxy *proxy, const char *authority)
{
    GString *request = g_string_new(NULL);

    g_string_printf(request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", authority, authority,
                    proxy->login);
    return request;
}

/* FALSE where a header leaves the request's end, or its meaning, in doubt. */
static gboolean pass_header(const char *line, GString *request, gint64 *body_length)
{
    if (!matches("^[-\\w]+:[^\\r\\n]*\\z", line) ||
        matches("^(transfer.encoding:|upgrade:(?! *h2c$))", line))
        return FALSE;
    if (matches("^content.length:", line)) {
        if (*body_length >= 0 || !matches("^content-length: *\\d{1,9}\\z", line))
            return FALSE;
        *body_length = g_ascii_strtoll(strchr(line, ':') + 1, NULL, 10);
    }
    /* With Max-Forwards the proxy would answer by itself. */
    if (!matches(
            "^(connection|keep.alive|proxy.[-\\w]*|max.forwards|expect|upgrade|http2.settings):",
            line))
        g_string_append_printf(request, "%s\r\n", line);
    return TRUE;
}

/* "GET http://HOST/a" becomes "GET /a". */
static void drop_authority(char *line)
{
    char *target = line + strcspn(line, " ");

    if (g_ascii_strncasecmp(target, " http://", strlen(" http://")) != 0)
        return;

    char *rest = target + strlen(" http://");
    rest += strcspn(rest, "/? ");
    rest -= *rest != '/';
    *rest = '/';
    memmove(target + 1, rest, strlen(rest) + 1);
}

GString *aj_proxy_forward_request(const AjProxy *proxy, const char *authority, const char *head,
                                  gsize length, gsize *body_length)
{
    g_autofree char *text = g_strndup(head, length - strlen("\r\n\r\n"));
    g_auto(GStrv) lines = g_strsplit(text, "\r\n", -1);
    g_autoptr(GString) request = g_string_new(NULL);
    gint64 declared = -1;

    if (lines[0] != NULL)
        drop_authority(lines[0]);
    /* Not TRACE, whose answer could quote the login. */
    if (memchr(head, '\0', length) != NULL || lines[0] == NULL ||
        !matches("^(?-i)(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS) /[!-~]* HTTP/1\\.[01]\\z",
                 lines[0]))
        return NULL;

    const char *path = strchr(lines[0], '/');
    int authority_length = (int)strlen(authority) - (g_str_has_suffix(authority, ":80") ? 3 : 0);

    g_string_printf(request, "%.*shttp://%.*s%s\r\n", (int)(path - lines[0]), lines[0],
                    authority_length, authority, path);
    for (char **line = lines + 1; *line != NULL; line++)
        if (!pass_header(*line, request, &declared))
            return NULL;
    g_string_append_printf(request, "%sConnection: close\r\n\r\n", proxy->login);

    *body_length = MAX(declared, 0);
    return length + *body_length <= AJ_PROXY_MAX_BYTES ? g_steal_pointer(&request) : NULL;
}

guint aj_proxy_status(const char *head, gsize length)
{
    g_autofree char *start = g_strndup(head, MIN(length, sizeof "HTTP/1.1 200"));

    return matches("^HTTP/1\\.[01] \\d{3}[ \\r]", start) ? strtoul(strchr(start, ' '), NULL, 10)
                                                         : 0;
}

char *aj_proxy_bare_reply(const char *head, gsize length)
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
    g_autofree char *text = g_strndup(head, length);
    g_autoptr(GRegex) pattern =
        g_regex_new("^(?:(CONNECT) |[A-Z]+ (?i:http)://)(?|\\[([\\da-fA-F:.]+)\\]|([-\\w.]{1,254}))"
                    "(?::(\\d{1,5}))?(?:[/?][!-~]*)? HTTP/1\\.[01]\\r\\n",
                    G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_auto(GStrv) parts =
        g_regex_match(pattern, text, 0, &match) ? g_match_info_fetch_all(match) : NULL;

    if (parts == NULL || strlen(text) != length)
        return NULL;

    *is_tunnel = *parts[1] != '\0';
    guint64 number = parts[3] != NULL ? g_ascii_strtoull(parts[3], NULL, 10)
                     : *is_tunnel     ? 443
                                      : 80;
    *port = number;
    return number == 0 || number > G_MAXUINT16 ? NULL : g_strdup(parts[2]);
}

GString *aj_proxy_direct_request(const char *head, gsize length)
{
    g_autofree char *text = g_strndup(head, length);
    g_auto(GStrv) lines = g_strsplit(text, "\r\n", -1);
    GString *request = g_string_new(NULL);

    for (char **line = lines; *line != NULL && **line != '\0'; line++) {
        if (line == lines)
            drop_authority(*line);
        if (!matches("^(connection|keep-alive|proxy-[-\\w]*):", *line))
            g_string_append_printf(request, "%s\r\n", *line);
    }
    return g_string_append(request, "Connection: close\r\n\r\n");
}
