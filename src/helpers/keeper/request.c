#include "helpers/keeper/request.h"

#include "common/error.h"
#include "common/hostname.h"

#define ALPHANUMERIC G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS

static const char *const authentication_headers[] = {
    "authorization", "api-key",       "private-token",  "x-api-key",
    "x-auth-token",  "x-vault-token", "x-goog-api-key", NULL,
};

/* Some servers take the method or the path from these. */
static const char *const overriding_headers[] = {
    "x-http-method",  "x-http-method-override", "x-method-override",
    "x-original-url", "x-rewrite-url",          NULL,
};

static gboolean is_made_of(const char *text, const char *characters)
{
    return *text != '\0' && text[strspn(text, characters)] == '\0';
}

static gboolean has_control(const char *text, char spared)
{
    for (; *text != '\0'; text++)
        if (g_ascii_iscntrl(*text) && *text != spared)
            return TRUE;
    return FALSE;
}

/* CGI and its heirs read '_' as '-'. */
static gboolean is_among(const char *const *names, const char *name)
{
    g_autofree char *lower = g_strdelimit(g_ascii_strdown(name, -1), "_", '-');

    return g_strv_contains(names, lower);
}

static gboolean names_server(const char *authority, gsize length, const char *host, guint16 port)
{
    const char *colon = memchr(authority, ':', length);
    gsize name_length = colon == NULL ? length : (gsize)(colon - authority);
    g_autofree char *name = aj_hostname_normalize(authority, name_length);
    g_autofree char *wanted = g_strdup_printf(":%u", port);

    return g_strcmp0(name, host) == 0 &&
           (colon == NULL ||
            (length - name_length == strlen(wanted) && g_str_has_prefix(colon, wanted)));
}

static gboolean parse_request_line(const char *line, const char *host, guint16 port,
                                   AjRequest *request, GError **error)
{
    g_auto(GStrv) words = g_strsplit(line, " ", -1);

    if (g_strv_length(words) != 3 || has_control(line, '\0') || !g_str_is_ascii(line) ||
        !is_made_of(words[0], G_CSET_A_2_Z "-") || strchr(words[1], '#') != NULL ||
        (strcmp(words[2], "HTTP/1.1") != 0 && strcmp(words[2], "HTTP/1.0") != 0))
        return aj_fail(error, "that is not a request line of HTTP/1");
    /* One would open a tunnel, and the other echoes the secret. */
    if (strcmp(words[0], "CONNECT") == 0 || g_str_has_prefix(words[0], "TRAC"))
        return aj_fail(error, "%.20s is not passed on", words[0]);

    const char *target = words[1];
    request->was_for_proxy = g_str_has_prefix(target, "http://");
    if (request->was_for_proxy) {
        const char *authority = target + strlen("http://");

        target = authority + strcspn(authority, "/");
        if (!names_server(authority, target - authority, host, port))
            return aj_fail(error, "the request's URL is not on %s", host);
    }
    if (*target != '/')
        return aj_fail(error, "the request's path does not start with a slash");

    request->method = g_strdup(words[0]);
    request->path = g_strndup(target, strcspn(target, "?"));
    request->query = g_strdup(target + strlen(request->path));
    request->is_http_1_0 = strcmp(words[2], "HTTP/1.0") == 0;
    return TRUE;
}

static gboolean parse_header(char *line, AjRequest *request, GError **error)
{
    char *value = strchr(line, ':');

    if (value != NULL)
        *value++ = '\0';
    if (value == NULL || !is_made_of(line, ALPHANUMERIC "!#$%&'*+-.^_`|~") ||
        has_control(value, '\t'))
        return aj_fail(error, "a header is malformed or folded");

    /* Any other protocol, such as h2c, would carry requests that nobody judges. */
    g_strstrip(value);
    if (g_ascii_strcasecmp(line, "upgrade") != 0 || g_ascii_strcasecmp(value, "websocket") == 0) {
        g_ptr_array_add(request->names, g_strdup(line));
        g_ptr_array_add(request->values, g_strdup(value));
    }
    return TRUE;
}

/* How many headers have that name. *value is the last one's, or empty if it is misspelt. */
static guint find_header(const AjRequest *request, const char *name, const char **value)
{
    guint count = 0;

    *value = "";
    for (guint i = 0; i < request->names->len; i++) {
        const char *found = request->names->pdata[i];

        if (is_among((const char *const[]){ name, NULL }, found)) {
            *value = strchr(found, '_') == NULL ? request->values->pdata[i] : "";
            count++;
        }
    }
    return count;
}

static gboolean find_framing(AjRequest *request, GError **error)
{
    const char *length;
    const char *coding;
    const char *other;
    guint lengths = find_header(request, "content-length", &length);
    guint codings = find_header(request, "transfer-encoding", &coding);

    request->is_chunked = codings > 0;
    request->wants_websocket = find_header(request, "upgrade", &other) > 0;
    find_header(request, "connection", &other);

    /* A proxy drops the headers that Connection names, and would take the body for a request. */
    g_autofree char *dropped = g_ascii_strdown(other, -1);
    /* And a server that ignores the body of one of these would do the same. */
    gboolean takes_no_body = request->wants_websocket || strcmp(request->method, "GET") == 0 ||
                             strcmp(request->method, "HEAD") == 0;
    if (lengths + codings > 1 || find_header(request, "connection", &other) > 1 ||
        strstr(dropped, "content-length") != NULL || strstr(dropped, "transfer-enc") != NULL ||
        (lengths > 0 &&
         !g_ascii_string_to_unsigned(length, 10, 0, G_MAXINT64, &request->body_length, NULL)) ||
        (codings > 0 && (request->is_http_1_0 || g_ascii_strcasecmp(coding, "chunked") != 0)) ||
        (takes_no_body && (request->is_chunked || request->body_length > 0)))
        return aj_fail(error, "the length of the request's body is ambiguous");
    return TRUE;
}

gboolean aj_request_parse(const GString *head, const char *host, guint16 port, AjRequest *request,
                          GError **error)
{
    *request = (AjRequest){ .names = g_ptr_array_new_with_free_func(g_free),
                            .values = g_ptr_array_new_with_free_func(g_free) };
    if (strlen(head->str) != head->len || !g_str_has_suffix(head->str, "\r\n\r\n"))
        return aj_fail(error, "the request has a NUL, or a line that does not end with CR LF");

    g_autofree char *text = g_strndup(head->str, head->len - strlen("\r\n\r\n"));
    g_auto(GStrv) lines = g_strsplit(text, "\r\n", -1);
    if (!parse_request_line(lines[0] != NULL ? lines[0] : "", host, port, request, error))
        return FALSE;
    for (char **line = lines + 1; *line != NULL; line++)
        if (!parse_header(*line, request, error))
            return FALSE;

    const char *named;
    if (find_header(request, "host", &named) != 1 ||
        !names_server(named, strlen(named), host, port))
        return aj_fail(error, "the request needs one Host header, and that must name %s", host);
    return find_framing(request, error);
}

void aj_request_clear(AjRequest *request)
{
    g_free(request->method);
    g_free(request->path);
    g_free(request->query);
    g_clear_pointer(&request->names, g_ptr_array_unref);
    g_clear_pointer(&request->values, g_ptr_array_unref);
}

/* Decodes what never needs escaping, as RFC 3986 has it. NULL for a bad escape. */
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
        gboolean is_unreserved = byte != 0 && strchr(ALPHANUMERIC "-._~", byte) != NULL;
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

gboolean aj_request_normalize(AjRequest *request, GError **error)
{
    for (guint i = 0; i < request->names->len; i++)
        if (is_among(overriding_headers, request->names->pdata[i]))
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
    if (again == NULL || strcmp(again, decoded) != 0 || has_control(decoded, '\0') ||
        strchr(decoded, '\\') != NULL || strchr(decoded, ';') != NULL)
        return aj_fail(error, "the request's path is ambiguous");

    g_free(request->path);
    request->path = g_steal_pointer(&path);
    return TRUE;
}

/* NULL where the placeholder is not there. Only one is replaced, so the head stays small. */
static char *replace(const char *text, const AjSwap *swap)
{
    GString *out = g_string_new(text);

    return g_string_free(out, g_string_replace(out, swap->placeholder, swap->value, 1) == 0);
}

static char *replace_in_basic(const char *value, const AjSwap *swap)
{
    static const char scheme[] = "Basic ";
    gsize length = 0;

    if (g_ascii_strncasecmp(value, scheme, strlen(scheme)) != 0)
        return NULL;

    g_autofree guchar *bytes = g_base64_decode(value + strlen(scheme), &length);
    g_autofree char *login = g_strndup((const char *)bytes, length);
    g_autofree char *real = replace(login, swap);
    g_autofree char *encoded = real == NULL ? NULL : g_base64_encode((guchar *)real, strlen(real));
    return encoded == NULL ? NULL : g_strconcat(scheme, encoded, NULL);
}

void aj_request_swap(AjRequest *request, const AjSwap *swap)
{
    for (guint i = 0; i < request->names->len; i++) {
        char *value = request->values->pdata[i];

        if (!is_among(authentication_headers, request->names->pdata[i]))
            continue;

        char *real = replace_in_basic(value, swap);
        if (real != NULL || (real = replace(value, swap)) != NULL) {
            request->values->pdata[i] = real;
            g_free(value);
        }
    }
}

void aj_request_format(const AjRequest *request, GString *out)
{
    g_string_append_printf(out, "%s %s%s HTTP/1.%d\r\n", request->method, request->path,
                           request->query, !request->is_http_1_0);
    for (guint i = 0; i < request->names->len; i++)
        g_string_append_printf(out, "%s: %s\r\n", (const char *)request->names->pdata[i],
                               (const char *)request->values->pdata[i]);
    /* A proxy's client would send its next request, for any host, down the same connection. */
    g_string_append(out, request->was_for_proxy ? "Connection: close\r\n\r\n" : "\r\n");
}

gboolean aj_request_parse_chunk_size(const char *line, guint64 *size)
{
    g_autofree char *digits = g_strndup(line, strcspn(line, ";"));

    return !has_control(line, '\t') && is_made_of(digits, G_CSET_DIGITS "abcdefABCDEF") &&
           g_ascii_string_to_unsigned(digits, 16, 0, G_MAXINT64, size, NULL);
}
