#include "support.h"

#include "helpers/http/http1.h"
#include "helpers/keeper/credentials.h"
#include "helpers/keeper/request_policy.h"
#include "policy/http.h"

/* The head as it would be sent, or NULL. */
static char *rewrite(const char *text, gsize length)
{
    g_auto(AjHttpRequest) request = { 0 };

    if (!aj_http1_parse(text, length, &request, NULL) ||
        !aj_http_request_check(&request, "a.test", 443, NULL) ||
        !aj_http_request_normalize(&request, NULL))
        return NULL;

    GString *out = g_string_new(NULL);
    aj_http1_format(&request, "", "", out);
    return g_string_free(out, FALSE);
}

TEST(a_head_that_two_servers_could_read_differently_is_refused)
{
    static const char *const headers[] = {
        "Host: a.test",
        "Content-Length: 1\r\nContent-Length: 1",
        "Content-Length: +1",
        "Content-Length: 1, 1",
        "Content_Length: 1",
        "Content-Length : 1",
        "Content-Length: 1\r\nConnection: Content-Length",
        "Content-Length: 1\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: gzip, chunked",
        "Transfer-Encoding: \vchunked",
        "Upgrade: websocket\r\nContent-Length: 1",
        "Connection: a\r\nConnection: b",
        "A: b\r\n folded",
        "A: b\nC: d",
        "A: b\rC: d",
        "X_HTTP_Method: DELETE",
    };

    for (gsize i = 0; i <= G_N_ELEMENTS(headers); i++) {
        gboolean is_control = i == G_N_ELEMENTS(headers);
        g_autofree char *head = g_strdup_printf("PUT / HTTP/1.1\r\nHost: A.test:443\r\n%s\r\n\r\n",
                                                is_control ? "Content-Length: 1" : headers[i]);
        g_autofree char *sent = rewrite(head, strlen(head));

        expect((sent != NULL) == is_control, "%s", head);
    }
}

TEST(a_path_gets_one_spelling_or_is_refused)
{
    static const char *const cases[][2] = {
        { "/", "/" },
        { "/a/%2e%2E/b/.", "/b/" },
        { "/../..//a", "/a" },
        { "/%7e%c3", "/~%C3" },
        { "/a%2fb", "/a%2Fb" },
        { "/a/..%2Fb", "refused" },
        { "/a\\b", "refused" },
        { "/a%00", "refused" },
        { "/a/..;/b", "refused" },
        { "/%2", "refused" },
        { "*", "refused" },
        { "/a;b/c", "refused" },
        { "/?a&%5Fmethod=PUT", "refused" },
        { "http://b.test/", "refused" },
        { "http://a.test:444/", "refused" },
        { "http://a.test?b", "/?b" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *head =
            g_strdup_printf("GET %s HTTP/1.1\r\nHost: a.test\r\n\r\n", cases[i][0]);
        g_autofree char *sent = rewrite(head, strlen(head));
        g_auto(GStrv) words = g_strsplit(sent != NULL ? sent : "it refused", " ", 3);

        expect_text(cases[i][0], words[1], cases[i][1]);
    }
}

TEST(what_is_sent_reads_back_as_itself)
{
    static const char seed[] = "POST /a/../b%2fc/%41?d HTTP/1.1\r\nHost: a.test\r\n"
                               "Content-Length: 3\r\nUpgrade: h2c\r\nA:\tb\r\n\r\n";
    g_autoptr(GRand) random = seeded_random();
    int accepted = 0;

    for (int round = 0; round < 5000; round++) {
        g_autoptr(GByteArray) head = mutate(random, seed, strlen(seed));
        g_autofree char *sent = rewrite((const char *)head->data, head->len);
        g_autofree char *again = sent == NULL ? NULL : rewrite(sent, strlen(sent));

        accepted += sent != NULL;
        expect(g_strcmp0(sent, again) == 0, "%s", sent);
    }
    assert_true(accepted > 50);
}

TEST(only_a_websocket_upgrade_is_passed_on)
{
    static const char *const cases[][2] = {
        { "Upgrade: WebSocket\r\n", "Upgrade: WebSocket\r\n" },
        { "Upgrade: h2c\r\n", "" },
        { "Upgrade: h2c\r\nUpgrade: websocket\r\n", "" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        static const char start[] = "GET / HTTP/1.1\r\nHost: a.test\r\n";
        g_autofree char *head = g_strconcat(start, cases[i][0], "\r\n", NULL);
        g_autofree char *wanted = g_strconcat(start, cases[i][1], "\r\n", NULL);
        g_autofree char *sent = rewrite(head, strlen(head));

        expect_text(head, sent, wanted);
    }
}

TEST(a_secret_goes_only_into_headers_that_authenticate)
{
    static const char head[] =
        "GET /P?x=P&%6Bey=Q&pageToken=P HTTP/1.1\r\nX_API_KEY: P\r\nX-Api: P\r\nX-Api-Keys: P\r\n"
        "X-Named: P\r\nCookie: a=P; sessionKey=C\r\nAuthorization: Basic YTpQ\r\n\r\n";
    g_autoptr(GString) found = g_string_new(NULL);
    g_autoptr(GString) sent = g_string_new(NULL);
    g_auto(AjHttpRequest) request = { 0 };

    assert_true(aj_http1_parse(head, strlen(head), &request, NULL));

    g_autoptr(GArray) credentials = aj_credentials_find(&request, "x-named ");
    for (guint i = 0; i < credentials->len; i++) {
        const AjCredential *credential = &g_array_index(credentials, AjCredential, i);

        g_string_append_printf(found, "%s ", credential->text);
        aj_credential_replace(&request, credential, credential->is_basic ? "a:S" : "S");
        aj_credential_replace(&request, credential, "S\r\nHost: b.test");
    }
    aj_http1_format(&request, "", "", sent);
    expect_text(head, found->str, "P P C a:P Q ");
    expect_text(
        head, sent->str,
        "GET /P?x=P&%6Bey=Q&pageToken=P HTTP/1.1\r\nX_API_KEY: S\r\nX-Api: P\r\nX-Api-Keys: P\r\n"
        "X-Named: S\r\nCookie: a=P; sessionKey=C\r\nAuthorization: Basic YTpT\r\n\r\n");
}

TEST(the_most_specific_rule_wins_however_the_path_is_spelt)
{
    static const char *const cases[][4] = {
        { "DELETE", "a.test", "/", "DELETE a.test/**" },
        { "GET", "a.test", "/", "none" },
        { "DELETE", "a.test", "/tmp/x", "* a.test/tmp/*" },
        { "DELETE", "a.test", "/TMP/x/", "* a.test/tmp/*" },
        { "DELETE", "a.test", "/tmp/x%2Fy", "DELETE a.test/**" },
        { "POST", "b.a.test", "/push", "POST *.a.test/**/push" },
        { "POST", "b.a.test", "/x/y/push", "POST *.a.test/**/push" },
        { "POST", "b.a.test", "/x/repush", "none" },
        { "POST", "a.test", "/push", "none" },
        { "PUT", "a.test", "/one/x%2Fy", "PUT a.test/one/*" },
    };
    g_autoptr(AjPolicy) policy =
        load_policy("[http]\ndelete A.test = deny\nPUT a.test/one/* = deny\n* https://a.test/tmp/* "
                    "= allow\nPOST *.a.test/**/push = ask\n",
                    NULL, NULL);

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        const AjRule *rule = aj_http_judge(policy, cases[i][0], cases[i][1], 443, cases[i][2]);

        expect_text(cases[i][2], rule == NULL ? "none" : rule->subject, cases[i][3]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_head_that_two_servers_could_read_differently_is_refused),
        cmocka_unit_test(a_path_gets_one_spelling_or_is_refused),
        cmocka_unit_test(what_is_sent_reads_back_as_itself),
        cmocka_unit_test(only_a_websocket_upgrade_is_passed_on),
        cmocka_unit_test(a_secret_goes_only_into_headers_that_authenticate),
        scratch_test(the_most_specific_rule_wins_however_the_path_is_spelt),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
