#include "helpers/http/http1.h"

#include "common/error.h"

#define END_OF_HEAD "\r\n\r\n"

static gboolean is_made_of(const char *text, const char *characters)
{
    return *text != '\0' && text[strspn(text, characters)] == '\0';
}

gsize aj_http1_head_length(const char *data, gsize length)
{
    const char *end = memmem(data, length, END_OF_HEAD, strlen(END_OF_HEAD));

    return end == NULL ? 0 : end + strlen(END_OF_HEAD) - data;
}

static gboolean parse_request_line(const char *line, AjHttpRequest *request, GError **error)
{
    g_auto(GStrv) words = g_strsplit(line, " ", -1);

    if (g_strv_length(words) != 3 || aj_http_has_control(line, '\0') || !g_str_is_ascii(line) ||
        !is_made_of(words[0], G_CSET_A_2_Z "-") || strchr(words[1], '#') != NULL ||
        (strcmp(words[2], "HTTP/1.1") != 0 && strcmp(words[2], "HTTP/1.0") != 0))
        return aj_fail(error, "that is not a request line of HTTP/1");

    const char *target = words[1];
    gboolean is_connect = strcmp(words[0], "CONNECT") == 0;
    if (is_connect || g_ascii_strncasecmp(target, "http://", strlen("http://")) == 0) {
        target += is_connect ? 0 : strlen("http://");
        request->authority = g_strndup(target, strcspn(target, is_connect ? "" : "/?"));
        target += strlen(request->authority);
    } else if (*target != '/') {
        return aj_fail(error, "the request's path does not start with a slash");
    }

    gsize path_length = strcspn(target, "?");
    request->method = g_strdup(words[0]);
    request->path = path_length > 0 || is_connect ? g_strndup(target, path_length) : g_strdup("/");
    request->query = g_strdup(target + path_length);
    request->is_http_1_0 = strcmp(words[2], "HTTP/1.0") == 0;
    return TRUE;
}

static gboolean parse_header(char *line, AjHttpRequest *request, GError **error)
{
    char *value = strchr(line, ':');

    if (value != NULL)
        *value++ = '\0';
    if (value == NULL ||
        !is_made_of(line, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "!#$%&'*+-.^_`|~") ||
        aj_http_has_control(value, '\t'))
        return aj_fail(error, "a header is malformed or folded");

    g_ptr_array_add(request->names, g_strdup(line));
    g_ptr_array_add(request->values, g_strdup(g_strstrip(value)));
    return TRUE;
}

/* A proxy drops the headers that Connection names, and would then take the body for a request. */
static gboolean connection_names_framing(const AjHttpRequest *request)
{
    for (guint i = 0; i < request->names->len; i++)
        if (aj_http_header_is(request, i, "connection") &&
            (strcasestr(request->values->pdata[i], "content-length") != NULL ||
             strcasestr(request->values->pdata[i], "transfer-enc") != NULL))
            return TRUE;
    return FALSE;
}

static gboolean find_body_length(AjHttpRequest *request, GError **error)
{
    const char *length;
    const char *coding;
    guint lengths = aj_http_find_header(request, "content-length", &length);
    guint codings = aj_http_find_header(request, "transfer-encoding", &coding);

    request->is_chunked = codings > 0;
    if (lengths + codings > 1 || connection_names_framing(request) ||
        (lengths > 0 &&
         !g_ascii_string_to_unsigned(length, 10, 0, G_MAXINT64, &request->body_length, NULL)) ||
        (codings > 0 && (request->is_http_1_0 || g_ascii_strcasecmp(coding, "chunked") != 0)))
        return aj_fail(error, AJ_HTTP1_AMBIGUOUS_BODY);
    return TRUE;
}

gboolean aj_http1_parse(const char *head, gsize length, AjHttpRequest *request, GError **error)
{
    g_autofree char *text = g_strndup(head, length);

    *request = (AjHttpRequest){ .names = g_ptr_array_new_with_free_func(g_free),
                                .values = g_ptr_array_new_with_free_func(g_free) };
    if (strlen(text) != length || !g_str_has_suffix(text, END_OF_HEAD))
        return aj_fail(error, "the request has a NUL, or a line that does not end with CR LF");
    text[length - strlen(END_OF_HEAD)] = '\0';

    g_auto(GStrv) lines = g_strsplit(text, "\r\n", -1);
    if (!parse_request_line(lines[0] != NULL ? lines[0] : "", request, error))
        return FALSE;
    for (char **line = lines + 1; *line != NULL; line++)
        if (!parse_header(*line, request, error))
            return FALSE;
    return find_body_length(request, error);
}

void aj_http1_format(const AjHttpRequest *request, const char *origin, const char *more_headers,
                     GString *out)
{
    g_string_append_printf(out, "%s %s%s%s HTTP/1.%d\r\n", request->method, origin, request->path,
                           request->query, !request->is_http_1_0);
    for (guint i = 0; i < request->names->len; i++)
        g_string_append_printf(out, "%s: %s\r\n", (const char *)request->names->pdata[i],
                               (const char *)request->values->pdata[i]);
    g_string_append_printf(out, "%s\r\n", more_headers);
}

gboolean aj_http1_parse_chunk_size(const char *line, guint64 *size)
{
    g_autofree char *digits = g_strndup(line, strcspn(line, ";"));

    return !aj_http_has_control(line, '\t') && is_made_of(digits, G_CSET_DIGITS "abcdefABCDEF") &&
           g_ascii_string_to_unsigned(digits, 16, 0, G_MAXINT64, size, NULL);
}
