#include "support.h"

#include "helpers/broker/proxy_messages.h"
#include "policy/link.h"
#include "policy/no_proxy.h"

TEST(a_proxys_url_is_read_as_people_write_it)
{
    static const char *const cases[][2] = {
        { "http://proxy:3128/", "proxy 3128 " },
        { "proxy", "proxy 80 " },
        { "HTTP://[::1]:8", "::1 8 " },
        { "http://a:b%40c@proxy:1", "proxy 1 Proxy-Authorization: Basic YTpiQGM=\r\n" },
        { "a:b@c@proxy:1", "proxy 1 Proxy-Authorization: Basic YTpiQGM=\r\n" },
        { "socks5://a:secret@proxy", NULL },
        { "http://a:secret@", NULL },
        { "http://proxy:secret", NULL },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        AjProxy proxy;
        g_autofree char *read =
            aj_proxy_parse(cases[i][0], &proxy, &error)
                ? g_strdup_printf("%s %u %s", proxy.host, proxy.port, proxy.login)
                : NULL;

        expect(g_strcmp0(read, cases[i][1]) == 0, "%s gave %s", cases[i][0], read);
        assert_true(error == NULL || strstr(error->message, "secret") == NULL);
        aj_proxy_clear(&proxy);
    }
}

static GString *forward(const char *head, gsize length, gsize *body)
{
    return aj_proxy_forward_request(&(AjProxy){ .login = "" }, "a.test:80", head, length, body);
}

TEST(only_a_request_with_a_sure_end_is_forwarded)
{
    static const char *const doubtful[] = {
        "GET ftp://b.test/ HTTP/1.1",
        "TRACE / HTTP/1.1",
        "CONNECT b.test:1 HTTP/1.1",
        "POST / HTTP/1.1\r\nTransfer-Encoding: chunked",
        "POST / HTTP/1.1\r\nTransfer_Encoding: a",
        "POST / HTTP/1.1\r\nTransfer.Encoding: chunked",
        "POST / HTTP/1.1\r\nContent~Length: 1",
        "POST / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2",
        "POST / HTTP/1.1\r\nContent-Length : 1",
        "POST / HTTP/1.1\r\nContent-Length: +1",
        "POST / HTTP/1.1\r\nContent-Length: 99999",
        "GET / HTTP/1.1\r\nA: b\n\nGET http://b.test/",
        "GET / HTTP/1.1\r\nA: b\r\n c",
        "GET / HTTP/1.1\r\nUpgrade: websocket",
        "POST / HTTP/1.1\r\nContent-Length: 1\r\nConnection: content-length\r\nConnection: a",
    };
    static const char plain[] =
        "PUT /a HTTP/1.1\r\nContent-Length: 5\r\nProxy-Connection: a\r\n\r\n";
    gsize body = 0;
    g_autoptr(GString) request = forward(plain, strlen(plain), &body);

    expect_text(plain, request->str,
                "PUT http://a.test/a HTTP/1.1\r\nContent-Length: 5\r\nConnection: close\r\n\r\n");
    assert_int_equal(body, 5);
    for (gsize i = 0; i < G_N_ELEMENTS(doubtful); i++) {
        g_autofree char *head = g_strconcat(doubtful[i], "\r\n\r\n", NULL);

        expect(forward(head, strlen(head), &body) == NULL, "%s", head);
    }
}

TEST(a_damaged_request_never_names_another_host)
{
    static const char head[] = "GET /a?b HTTP/1.1\r\nHost: a.test\r\nContent-Length: 0\r\n\r\n";
    g_autoptr(GRand) random = seeded_random();

    for (int round = 0; round < 2000; round++) {
        g_autoptr(GByteArray) bytes = mutate(random, head, strlen(head));
        gsize length = aj_http1_head_length((const char *)bytes->data, bytes->len);
        gsize body;
        g_autoptr(GString) request =
            length == 0 ? NULL : forward((const char *)bytes->data, length, &body);

        expect(request == NULL ||
                   (g_str_has_prefix(request->str, "GET http://a.test/") &&
                    aj_http1_head_length(request->str, request->len) == request->len),
               "round %d", round);
    }
}

TEST(a_proxys_client_names_one_host_and_port)
{
    static const char *const cases[][2] = {
        { "CONNECT a.test", "a.test 443 tunnel" },
        { "CONNECT [::1]:8", "::1 8 tunnel" },
        { "GET HTTP://a.test?b", "a.test 80 plain" },
        { "GET http://a.test:81/b", "a.test 81 plain" },
        { "GET /", NULL },
        { "GET http://b.test@a.test/", NULL },
        { "GET http://%61.test/", NULL },
        { "CONNECT :443", NULL },
        { "CONNECT a.test:0", NULL },
        { "CONNECT a.test:65536", NULL },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *head = g_strconcat(cases[i][0], " HTTP/1.1\r\n\r\n", NULL);
        guint16 port;
        gboolean is_tunnel;
        g_autofree char *host = aj_proxy_read_target(head, strlen(head), &port, &is_tunnel);
        g_autofree char *read =
            host == NULL ? NULL
                         : g_strdup_printf("%s %u %s", host, port, is_tunnel ? "tunnel" : "plain");

        expect(g_strcmp0(read, cases[i][1]) == 0, "%s gave %s", cases[i][0], read);
    }
}

TEST(a_proxy_request_is_rewritten_for_its_server)
{
    static const char head[] = "GET http://a.test HTTP/1.1\r\nProxy-Connection: a\r\n"
                               "Content-Length: 1\r\nConnection: keep-alive\r\n\r\n";
    g_autoptr(GString) request = aj_proxy_direct_request(head, strlen(head));

    expect_text(head, request->str,
                "GET / HTTP/1.1\r\nContent-Length: 1\r\nConnection: close\r\n\r\n");
}

TEST(an_error_keeps_only_what_a_client_acts_on)
{
    static const char head[] =
        "HTTP/1.0 401 No\r\nX-Echo: login\r\nWWW-Authenticate: Basic\r\n\r\n";
    g_autofree char *stripped = aj_proxy_strip_reply(head, strlen(head));

    expect_text(head, stripped,
                "HTTP/1.1 401 Error\r\nWWW-Authenticate: Basic\r\nContent-Length: 0\r\n"
                "Connection: close\r\n\r\n");
}

TEST(no_proxy_takes_domains_addresses_and_ports)
{
    static const char list[] = "localhost, .corp.test,one.test:8080 10.0.0.0/8,<local>,,";
    AjEndpoint inside = { AJ_IPV4(10, 1, 2, 3), 443 };
    AjEndpoint outside = { AJ_IPV4(192, 0, 2, 1), 8080 };

    assert_true(aj_no_proxy_matches(list, "corp.test", &inside));
    assert_true(aj_no_proxy_matches(list, "a.b.corp.test", &inside));
    assert_false(aj_no_proxy_matches(list, "notcorp.test", &inside));
    assert_true(aj_no_proxy_matches(list, "one.test", &outside));
    assert_false(aj_no_proxy_matches(list, "one.test", &inside));
    assert_true(aj_no_proxy_matches(list, NULL, &inside));
    assert_false(aj_no_proxy_matches(list, NULL, &outside));
}

TEST(a_links_loopback_port_is_its_own_or_a_parameters)
{
    static const struct {
        const char *url;
        guint16 port;
    } cases[] = {
        { "http://localhost:3000", 3000 },
        { "https://a.test/?to=http://127.0.0.1:8/cb", 8 },
        { "https://a.test/?a=b&to=http%3A%2F%2F%5B%3A%3A1%5D%3A9%2F", 9 },
        { "https://a.test/?next=%2Fauth%3Fto%3Dhttp%253A%252F%252Flocalhost%253A7", 7 },
        { "https://a.test/http://localhost:1/", 0 },
        { "https://a.test/?to=http://localhost:99999/", 0 },
        { "https://a.test/?to=http://localhost:1.evil.test/", 0 },
        { "https://a.test/%zz", 0 },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(AjBrowserLink) link = { 0 };

        expect(aj_browser_link_parse(cases[i].url, &link, NULL) &&
                   link.loopback_port == cases[i].port,
               "%s", cases[i].url);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_proxys_url_is_read_as_people_write_it),
        cmocka_unit_test(only_a_request_with_a_sure_end_is_forwarded),
        cmocka_unit_test(a_damaged_request_never_names_another_host),
        cmocka_unit_test(a_proxys_client_names_one_host_and_port),
        cmocka_unit_test(a_proxy_request_is_rewritten_for_its_server),
        cmocka_unit_test(an_error_keeps_only_what_a_client_acts_on),
        cmocka_unit_test(no_proxy_takes_domains_addresses_and_ports),
        cmocka_unit_test(a_links_loopback_port_is_its_own_or_a_parameters),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
