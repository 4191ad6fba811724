/* Finds the secrets in a URL. GUri would refuse many URLs that work, and tells no positions. */
#include "common/text.h"
#include "helpers/parse/redact/looks.h"
#include "helpers/parse/redact/scan.h"

enum {
    MIN_PATH_TOKEN_LENGTH = 20,
    UUID_LENGTH = 36,
    MAX_ID_LENGTH = 40,
};

static const char *find_any(const char *start, const char *end, const char *set)
{
    while (start < end && strchr(set, *start) == NULL)
        start++;
    return start;
}

void aj_scan_userinfo(GArray *finds, const char *start, const char *end)
{
    const char *colon = find_any(start, end, ":");
    const char *password = MIN(colon + 1, end);
    g_autofree char *rest = g_strndup(password, end - password);
    /* With such a password, the user is the token. */
    gboolean is_filler = colon < end && aj_text_matches("|x|X|x-oauth-basic|api_token", rest);

    if (aj_looks_like_token(start, colon) || aj_looks_random(start, colon) || colon == end ||
        is_filler)
        aj_finds_add_value(finds, start, colon, TRUE);
    if (!is_filler)
        aj_finds_add_value(finds, password, end, FALSE);
}

/* People leave "@", "/" and "#" in a password unescaped. Returns the host's start. */
static const char *find_host(const char *start, const char *end, gboolean is_web)
{
    const char *slash = find_any(start, end, "/?#");
    const char *colon = find_any(start, slash, ":[");
    gboolean has_password = colon < slash && *colon == ':' &&
                            !(is_web && aj_consists_of(colon + 1, slash, G_CSET_DIGITS));
    const char *limit = has_password ? end : slash;
    const char *host = start;

    for (const char *at = start; (at = find_any(at, limit, "@")) < limit; at++) {
        const char *stop = find_any(at + 1, end, "/?#@");

        /* As in https://registry/@scope. */
        if (at[-1] == '/' && host > start)
            break;
        host = at + 1;
        if (stop < end && *stop != '@' && find_any(host, stop, ".:") < stop)
            break;
    }
    return host;
}

/* An id is usually hex or a UUID, and an app needs it. A token in a path is usually not. */
static void scan_path(GArray *finds, const char *at, const char *end, gboolean takes_ids,
                      gboolean takes_random)
{
    while (at < end) {
        const char *start = at;

        at = find_any(start, end, "/:.,)");

        gboolean is_id = at - start == UUID_LENGTH
                             ? aj_consists_of(start, at, AJ_HEX "-")
                             : at - start <= MAX_ID_LENGTH && aj_consists_of(start, at, AJ_HEX);
        if (aj_looks_like_token(start, at) ||
            ((takes_ids || (takes_random && !is_id && at - start >= MIN_PATH_TOKEN_LENGTH)) &&
             aj_looks_random(start, at)))
            aj_finds_add(finds, start, at, AJ_ENCODING_NONE);
        at++;
    }
}

const char *aj_scan_url(GArray *finds, const char *start, gboolean is_whole_value, AjScanMode mode)
{
    static const char local[] =
        "(?i)(([-\\w]+\\.)*localhost|127(\\.\\d+){3}|0\\.0\\.0\\.0|\\[::1\\])(:\\d+)?";
    static const char webhook[] =
        "(?i).*(hook|telegram\\.org|hc-ping\\.com|infura\\.io|quiknode).*";
    static const char repository[] =
        "[^/]*//(github\\.com|gitlab\\.com|huggingface\\.co)/.*|.*(/_git/.*|\\.git)";
    const char *authority = strstr(start, "://") + 3;
    const char *end = authority;

    while (*end != '\0' && strchr(is_whole_value ? "" : " \t\r\n\"'`<>", *end) == NULL &&
           strncmp(end, "://", 3) != 0)
        end++;
    /* The next URL of a list begins with its scheme. */
    for (gboolean has_next = *end == ':'; has_next && end > authority && g_ascii_isalnum(end[-1]);)
        end--;

    gboolean is_web = g_ascii_strncasecmp(start, "http", 4) == 0 || strncmp(start, "ws", 2) == 0;
    const char *host = find_host(authority, end, is_web);
    const char *path = find_any(host, end, "/?#;,");
    const char *query = find_any(path, end, "?#;");
    g_autofree char *server = g_strndup(host, path - host);
    g_autofree char *url = g_strdup_printf("%.*s%.*s", (int)(authority - start), start,
                                           (int)MIN(query - host, 1024), host);
    /* Cloud SQL's URLs name localhost, and the real server in their query. */
    gboolean is_local =
        aj_text_matches(local, server) && memmem(query, end - query, "host=", 5) == NULL;
    guint first = finds->len;

    /* The keeper cannot put a database's password back, and the app needs the one on localhost. */
    if (is_local && !is_web)
        return end;
    /* SSH takes no token as its user. */
    if (host > authority && !(is_local && mode == AJ_SCAN_VARIABLE) &&
        (!g_str_has_prefix(start, "ssh:") || find_any(authority, host, ":") < host))
        aj_scan_userinfo(finds, authority, host - 1);
    for (guint i = first; i < finds->len; i++) {
        AjFind *find = &g_array_index(finds, AjFind, i);

        find->encoding = AJ_ENCODING_URL;
        find->url = g_strdup(url);
    }
    /* As in slack://TOKEN. */
    if (!is_web && aj_looks_random(host, path))
        aj_finds_add(finds, host, path, AJ_ENCODING_NONE);

    gboolean has_names = aj_text_matches(repository, url);
    scan_path(finds, path, query, !has_names && aj_text_matches(webhook, url),
              !has_names && is_whole_value);
    return query;
}
