/* Finds the host in the head of an HTTP/1 request, reading it as loosely as any server does. */
#include "helpers/broker/server_name.h"

typedef struct {
    const char *start;
    const char *end;
} Span;

static gboolean is_in(char character, const char *set)
{
    return character != '\0' && strchr(set, character) != NULL;
}

static gboolean is_token(char character)
{
    return g_ascii_isalnum(character) || is_in(character, "!#$%&'*+-.^_`|~");
}

static void skip_while(Span *span, const char *set)
{
    while (span->start < span->end && is_in(*span->start, set))
        span->start++;
}

static Span take_until(Span *span, const char *set)
{
    Span taken = { span->start, span->start };

    while (taken.end < span->end && !is_in(*taken.end, set))
        taken.end++;
    span->start = taken.end;
    return taken;
}

static Span trim(Span span)
{
    skip_while(&span, " \t\r");
    while (span.end > span.start && is_in(span.end[-1], " \t\r"))
        span.end--;
    return span;
}

static gboolean skip_prefix(Span *span, const char *prefix)
{
    gsize length = strlen(prefix);

    if ((gsize)(span->end - span->start) < length ||
        g_ascii_strncasecmp(span->start, prefix, length) != 0)
        return FALSE;
    span->start += length;
    return TRUE;
}

static gboolean is_word(Span span, const char *word)
{
    return skip_prefix(&span, word) && span.start == span.end;
}

static gboolean check_authority(Span authority, const char *name, char **other)
{
    const char *end = authority.end;

    while (end > authority.start && g_ascii_isdigit(end[-1]))
        end--;
    end = end > authority.start && end[-1] == ':' ? end - 1 : authority.end;
    return aj_server_name_matches(authority.start, end - authority.start, name, other);
}

/* If the target starts with SCHEME://, moves past that and returns TRUE. */
static gboolean skip_scheme(Span *target)
{
    Span rest = *target;
    Span scheme = take_until(&rest, ":/");

    if (scheme.start == scheme.end || !skip_prefix(&rest, "://"))
        return FALSE;
    *target = rest;
    return TRUE;
}

static gboolean has_version(Span rest_of_line)
{
    for (Span rest = rest_of_line; rest.start < rest.end; rest.start++)
        if (is_in(*rest.start, " \t") && skip_prefix(&(Span){ rest.start + 1, rest.end }, "HTTP/"))
            return TRUE;
    return FALSE;
}

/* FALSE if servers could differ on where the body ends, and so on where the next request starts. */
static gboolean read_framing(Span field, Span value, guint *count, AjFraming *framing)
{
    gboolean is_length = is_word(trim(field), "content-length");

    if (!is_length && !is_word(trim(field), "transfer-encoding"))
        return TRUE;

    g_autofree char *digits = g_strndup(value.start, value.end - value.start);
    framing->is_chunked = !is_length;
    return ++*count == 1 && trim(field).end == field.end &&
           (is_length
                ? g_ascii_string_to_unsigned(digits, 10, 0, G_MAXINT64, &framing->body_length, NULL)
                : is_word(value, "chunked"));
}

/* `headers` starts at the newline that ends the request line, which starts at `head`. */
static AjServerNameCheck check_headers(const char *head, Span headers, const char *name,
                                       AjFraming *framing, char **other)
{
    guint framings = 0;

    while (skip_prefix(&headers, "\n")) {
        Span line = take_until(&headers, "\n");

        if (headers.start == headers.end)
            break;
        if (is_word(line, "") || is_word(line, "\r")) {
            framing->head_length = headers.start + 1 - head;
            return AJ_SERVER_NAME_ACCEPTED;
        }
        /* Servers disagree on folded lines and on a lone CR, so either could hide a header. */
        if (is_in(*line.start, " \t") ||
            memchr(line.start, '\r', line.end - line.start - 1) != NULL)
            return AJ_SERVER_NAME_REFUSED;

        Span field = take_until(&line, ":");
        if (!skip_prefix(&line, ":"))
            continue;
        if (is_word(trim(field), "host") ? !check_authority(trim(line), name, other)
                                         : !read_framing(field, trim(line), &framings, framing))
            return AJ_SERVER_NAME_REFUSED;
    }
    return AJ_SERVER_NAME_INCOMPLETE;
}

AjServerNameCheck aj_http_head_inspect(const char *text, gsize length, const char *name,
                                       AjFraming *framing, char **other)
{
    Span rest = { text, text + length };

    skip_while(&rest, "\r\n \t");

    Span method = { rest.start, rest.start };
    while (method.end < rest.end && is_token(*method.end))
        method.end++;
    rest.start = method.end;
    if (rest.start < rest.end && (method.start == method.end || !is_in(*rest.start, " \t")))
        return AJ_SERVER_NAME_ACCEPTED;

    Span line = take_until(&rest, "\n");
    skip_while(&line, " \t");

    Span target = take_until(&line, " \t\r");
    gboolean is_absolute = skip_scheme(&target);

    /* To a server that ends lines at a lone CR, the headers would have begun. */
    Span after_return = line;
    if (has_version(take_until(&after_return, "\r")) && after_return.end - after_return.start > 1)
        return AJ_SERVER_NAME_REFUSED;

    /* A first line that is past the limit is accepted only if it does not look like a request. */
    if (rest.start == rest.end)
        return length >= AJ_SERVER_NAME_LIMIT && target.start < target.end && !is_absolute &&
                       *target.start != '/' && line.start < line.end && !has_version(line)
                   ? AJ_SERVER_NAME_ACCEPTED
                   : AJ_SERVER_NAME_UNDECIDED;

    /* A line without a version is another protocol, or HTTP/0.9, which has no headers. */
    gboolean is_request = has_version(line);
    gboolean target_counts = is_request ? is_absolute || is_word(method, "CONNECT")
                                        : is_absolute && is_word(method, "GET");
    if (target_counts && !check_authority(take_until(&target, "/?#"), name, other))
        return AJ_SERVER_NAME_REFUSED;
    return is_request ? check_headers(text, rest, name, framing, other) : AJ_SERVER_NAME_ACCEPTED;
}
