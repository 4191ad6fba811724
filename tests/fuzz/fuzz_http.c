/* HTTP, as the broker and the keeper read it. The first byte chooses the reader. */
#include "fuzz.h"
#include "helpers/broker/proxy_messages.h"
#include "helpers/broker/requests.h"
#include "helpers/keeper/credentials.h"
#include "helpers/keeper/graphql.h"
#include "helpers/keeper/request_policy.h"

#define HOST "example.org"

static AjServerNameCheck inspect(const char *text, gsize length)
{
    g_autofree char *other = NULL;
    AjServerNameCheck verdict =
        aj_server_name_inspect((const guint8 *)text, length, HOST, &(AjFraming){ 0 }, &other);

    require(other == NULL ||
            (verdict == AJ_SERVER_NAME_REFUSED && g_utf8_validate(other, -1, NULL)));
    return verdict;
}

static void fuzz_server_name(const char *text, gsize length)
{
    AjServerNameCheck whole = inspect(text, length);

    /* The broker looks no further once it has accepted. */
    for (gsize cut = 0; cut < length; cut += 1 + cut / 4)
        require(inspect(text, cut) != AJ_SERVER_NAME_ACCEPTED || whole == AJ_SERVER_NAME_ACCEPTED);
}

/* Returns the number of bytes that pass, if they arrive in pieces of `step`. */
static gsize count_passed(AjBytes input, gsize step)
{
    AjRequests requests = { 0 };
    AjServerNameCheck verdict = AJ_SERVER_NAME_ACCEPTED;
    gsize checked = 0;

    for (gsize end = 0, used; end < input.length && verdict != AJ_SERVER_NAME_REFUSED;
         checked += used) {
        g_autofree char *other = NULL;

        end = MIN(end + step, input.length);
        verdict = aj_requests_inspect(&requests, input.data + checked, end - checked, HOST, &used,
                                      &other);
        require(used <= end - checked);
    }
    return checked;
}

static gboolean is_one_head(const char *text)
{
    return aj_http1_head_length(text, strlen(text)) == strlen(text);
}

static void fuzz_forwarding(const char *text, gsize length)
{
    const AjProxy proxy = { "proxy.example", 3128, "Proxy-Authorization: Basic YTpi\r\n" };
    gsize head = aj_http1_head_length(text, length);
    gsize body;
    guint16 port;
    gboolean is_tunnel;

    aj_proxy_sniff(text, length);
    g_autoptr(GString) request =
        head == 0 ? NULL : aj_proxy_forward_request(&proxy, HOST ":81", text, head, &body);
    if (request == NULL)
        return;

    g_autofree char *host = aj_proxy_read_target(request->str, request->len, &port, &is_tunnel);
    require(g_strcmp0(host, HOST) == 0 && port == 81 && !is_tunnel);
    require(is_one_head(request->str) && head + body <= AJ_PROXY_MAX_BYTES);
}

static void fuzz_proxy_server(const char *text, gsize length)
{
    gsize head = aj_http1_head_length(text, length);
    guint16 port;
    gboolean is_tunnel;
    g_autofree char *host = aj_proxy_read_target(text, head, &port, &is_tunnel);
    g_autoptr(GString) request = aj_proxy_direct_request(text, head);

    require(host == NULL || (port != 0 && request != NULL && is_one_head(request->str)));
}

static void fuzz_reply(const char *text, gsize length)
{
    g_autofree char *stripped = aj_proxy_strip_reply(text, length);

    require(aj_proxy_status(text, length) < 1000 && is_one_head(stripped));
}

static void fuzz_proxy_url(const char *url)
{
    AjProxy proxy;

    if (aj_proxy_parse(url, &proxy, NULL))
        require(proxy.port != 0 && strcspn(proxy.login, "\r\n") + 2 >= strlen(proxy.login));
    aj_proxy_clear(&proxy);
}

/* The request that the keeper sends must mean the same as the one that was judged. */
static void check_formatted(const AjHttpRequest *request)
{
    g_autoptr(GString) head = g_string_new(NULL);
    g_auto(AjHttpRequest) again = { 0 };

    aj_http1_format(request, "", "", head);
    require(is_one_head(head->str));
    require(aj_http1_parse(head->str, head->len, &again, NULL));
    require(aj_http_request_check(&again, HOST, 443, NULL));
    require(strcmp(again.method, request->method) == 0 && strcmp(again.path, request->path) == 0);
    require(strcmp(again.query, request->query) == 0 && again.names->len == request->names->len);
    require(again.body_length == request->body_length && again.is_chunked == request->is_chunked);
    require(inspect(head->str, head->len) == AJ_SERVER_NAME_ACCEPTED);
}

static void fuzz_keeper(AjBytes input)
{
    g_auto(AjHttpRequest) request = { 0 };

    if (!aj_http1_parse((const char *)input.data, input.length, &request, NULL) ||
        !aj_http_request_check(&request, HOST, 443, NULL))
        return;

    g_autoptr(GArray) credentials = aj_credentials_find(&request, "");
    for (guint i = 0; i < credentials->len; i++)
        aj_credential_replace(&request, &g_array_index(credentials, AjCredential, i), "secret");
    check_formatted(&request);
    if (!aj_http_request_normalize(&request, NULL))
        return;
    check_formatted(&request);

    g_autofree char *once = g_strdup(request.path);
    require(strstr(once, "/../") == NULL && strstr(once, "//") == NULL);
    require(aj_http_request_normalize(&request, NULL) && strcmp(request.path, once) == 0);
}

static void fuzz_chunk_size(const char *line)
{
    guint64 size;

    if (aj_http1_parse_chunk_size(line, &size))
        require(size <= G_MAXINT64 && size == g_ascii_strtoull(line, NULL, 16));
}

static void fuzz_graphql(const char *body, gsize length)
{
    static const char head[] = "POST / HTTP/1.1\r\nContent-Type: application/json\r\n\r\n";
    g_auto(AjHttpRequest) request = { 0 };

    require(aj_http1_parse(head, strlen(head), &request, NULL));

    g_autoptr(GPtrArray) names = aj_graphql_list_mutations(&request, body, length);
    for (guint i = 0; names != NULL && i < names->len; i++)
        require(g_regex_match_simple("^[A-Za-z_]\\w*$", names->pdata[i], 0, 0));
}

void fuzz(AjBytes input)
{
    guint reader = aj_bytes_take_number(&input, 1);
    const char *bytes = (const char *)input.data;
    g_autofree char *text = g_strndup(bytes, strnlen(bytes, input.length));

    if (reader == 'o')
        fuzz_server_name(bytes, input.length);
    else if (reader == 's')
        require(count_passed(input, 1 + input.length / 64) <= count_passed(input, input.length));
    else if (reader == 'f')
        fuzz_forwarding(bytes, input.length);
    else if (reader == 'g')
        fuzz_proxy_server(bytes, input.length);
    else if (reader == 'r')
        fuzz_reply(bytes, input.length);
    else if (reader == 'u')
        fuzz_proxy_url(text);
    else if (reader == 'k')
        fuzz_keeper(input);
    else if (reader == 'c')
        fuzz_chunk_size(text);
    else if (reader == 'q')
        fuzz_graphql(bytes, input.length);
}
