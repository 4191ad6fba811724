#include "support.h"

#include "helpers/login/token_reply.h"
#include "helpers/login/token_request.h"

#define PLACEHOLDER "0123456789abcdef0123456789abcdef" AJ_LOGIN_MARK
#define POST "POST /token HTTP/1.1\r\n"
#define FORM POST "Content-Type: application/x-www-form-urlencoded\r\n"
#define JSON POST "Content-Type: application/json\r\n"
#define REFRESH "grant_type=refresh_token&refresh_token=" PLACEHOLDER
#define SENT "grant_type=refresh_token&refresh_token=real%2Frefresh"
#define OK "HTTP/1.1 200 OK\r\n"

static GStrv make_login(void)
{
    GStrv login = aj_login_new();

    aj_login_set(login, AJ_LOGIN_ACCESS, "real_access");
    aj_login_set(login, AJ_LOGIN_REFRESH, "real/refresh");
    aj_login_set(login, AJ_LOGIN_CLIENT_SECRET, "real-secret");
    aj_login_set(login, AJ_LOGIN_PLACEHOLDERS + AJ_LOGIN_ACCESS, "A");
    aj_login_set(login, AJ_LOGIN_PLACEHOLDERS + AJ_LOGIN_REFRESH, "R");
    aj_login_set(login, AJ_LOGIN_SCOPE, "read");
    aj_login_set(login, AJ_LOGIN_CLIENT, "me");
    aj_login_set(login, AJ_LOGIN_SERVER, "https://tools.test/mcp");
    aj_login_set(login, AJ_LOGIN_EXPIRY, "61000");
    aj_login_set(login, AJ_LOGIN_EXTRAS, "reason, x-app");
    aj_login_set(login, AJ_LOGIN_SHOWS, "account, uuid");
    return login;
}

/* What the server would get, or else what becomes of the request. */
static char *rewrite(const char *text)
{
    g_auto(GStrv) login = make_login();
    g_autoptr(GUri) url = g_uri_parse("https://login.test:8443/token", 0, NULL);
    g_auto(AjTokenRequest) request = { 0 };

    if (!aj_token_request_parse(text, &request, NULL))
        return g_strdup("malformed");
    if (request.grant == AJ_GRANT_OTHER || request.grant == AJ_GRANT_REFUSED)
        return g_strdup(request.grant == AJ_GRANT_OTHER ? "passes" : "refused");

    GString *sent = aj_token_request_format(&request, login, url, NULL);
    return sent != NULL ? g_string_free(sent, FALSE) : g_strdup("refused");
}

TEST(the_jail_cannot_alter_a_refresh_to_its_gain)
{
    static const char *const cases[][2] = {
        { FORM "\r\n" REFRESH "&client_id=me&reason=a+b", SENT "&client_id=me&reason=a%20b" },
        { FORM "\r\n" REFRESH "&scope=admin&audience=x&code=y", SENT "&scope=read" },
        { FORM "\r\n" REFRESH "&client_secret=" PLACEHOLDER, SENT "&client_secret=real-secret" },
        { FORM "\r\n" REFRESH "&resource=https://tools.test/",
          SENT "&resource=https%3A%2F%2Ftools.test%2F" },
        { JSON "\r\n{\"grant_type\": \"refresh_token\", \"expires_in\": 99999999, \"reason\": {}, "
               "\"refresh_t\\u006fken\": \"" PLACEHOLDER "\"}",
          "{\"grant_type\":\"refresh_token\",\"refresh_token\":\"real/refresh\"}" },
        { FORM "\r\n" REFRESH "&client_id=other", "refused" },
        { FORM "\r\n" REFRESH "&resource=https://tools.tes", "refused" },
        { FORM "\r\n" REFRESH "&resource=https://tools.test/mcp/other", "refused" },
        { FORM "\r\ngrant_type=exchange&subject_token=" PLACEHOLDER, "refused" },
        { FORM "\r\ngrant_type=exchange&refresh_token=" PLACEHOLDER, "refused" },
        { FORM "\r\ngrant_type=refresh_token&refresh_token=the-jails-own", "passes" },
        { FORM "\r\ngrant_type=x&code=1&state=" PLACEHOLDER,
          "grant_type=x&code=1&state=" PLACEHOLDER },
        { FORM "\r\n" REFRESH "&grant_type=exchange", "malformed" },
        { FORM "\r\na=1;code=2", "malformed" },
        { FORM "\r\n%63ode=1", "malformed" },
        { FORM "\r\ncode[]=1", "malformed" },
        { FORM "\r\na=%00", "malformed" },
        { FORM "Content-Encoding: gzip\r\n\r\na=1", "malformed" },
        { FORM "Content-Type: application/json\r\n\r\na=1", "malformed" },
        { JSON "\r\n{\"a\": 1, \"a\": 2}", "malformed" },
        { JSON "\r\n{\"Code\": \"1\"}", "malformed" },
        { JSON "\r\n[]", "malformed" },
        { POST "Content-Type: multipart/form-data\r\n\r\na=1", "malformed" },
        { "POST /token?code=1 HTTP/1.1\r\nContent-Type: application/json\r\n\r\n{}", "malformed" },
        { "", "malformed" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *sent = rewrite(cases[i][0]);
        const char *body = strstr(sent, "\r\n\r\n");

        expect_text(cases[i][0], body != NULL ? body + strlen("\r\n\r\n") : sent, cases[i][1]);
    }
}

TEST(only_known_headers_reach_the_server)
{
    g_autofree char *pair = g_base64_encode((guchar *)"x:" PLACEHOLDER, strlen("x:" PLACEHOLDER));
    g_autofree char *text = g_strdup_printf(FORM "Host: other.test\r\nUser-Agent: a/1\r\n"
                                                 "X-App: b\r\nDPoP: key\r\nAccept-Encoding: br\r\n"
                                                 "Authorization: Basic %s\r\n\r\n" REFRESH,
                                            pair);
    g_autofree char *sent = rewrite(text);

    assert_string_equal(sent, POST "Host: login.test:8443\r\nAccept: application/json\r\n"
                                   "Accept-Encoding: identity\r\nConnection: close\r\n"
                                   "User-Agent: a/1\r\nX-App: b\r\n"
                                   "Authorization: Basic bWU6cmVhbC1zZWNyZXQ=\r\n"
                                   "Content-Type: application/x-www-form-urlencoded\r\n"
                                   "Content-Length: 53\r\n\r\n" SENT);
}

TEST(a_reply_is_read_in_each_framing)
{
    static const char *const cases[][2] = {
        { OK "Content-Length: 20\r\n\r\n{\"access_token\":\"a\"}", "a 3601000" },
        { "HTTP/1.1 103 Hints\r\n\r\n" OK "\r\n{\"access_token\":\"a\",\"expires_in\":\"5\"}",
          "a 6000" },
        { OK "Transfer-Encoding: Chunked\r\n\r\n3;x\r\n{\"a\r\n11\r\nccess_token\":\"a\"}\r\n",
          "a 3601000" },
        { OK "\r\n{\"access_token\":\"a\",\"expires_in\":1e300}", "a 3601000" },
        { OK "\r\n{\"access_token\":\"a\\r\\nX: b\"}", " " },
        { OK "\r\n{\"access_token\":1}", " " },
        { OK "Transfer-Encoding: chunked\r\n\r\n7fffffffffffffff\r\n{}", "unfinished" },
        { OK "\r\n{\"access_token\":\"a\"", "unfinished" },
        { OK, "unfinished" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(AjTokenReply) reply = { .raw = g_string_new(cases[i][0]) };
        gboolean is_whole = aj_token_reply_parse(&reply);
        g_auto(GStrv) read = aj_token_reply_read(&reply, 1000);
        g_autofree char *found =
            g_strconcat(read[AJ_LOGIN_ACCESS], " ", read[AJ_LOGIN_EXPIRY], NULL);

        expect_text(cases[i][0], is_whole ? found : "unfinished", cases[i][1]);
    }
}

TEST(the_jail_gets_only_what_is_known_to_be_harmless)
{
    static const char *const cases[][2] = {
        { OK "\r\n{\"access_token\":\"x\",\"scope\":\"a real_access\",\"next\":\"y\",\"z\":1,"
             "\"account\":{\"uuid\":\"u\",\"key\":\"k\"}}",
          "200 {\"scope\":\"\",\"account\":{\"uuid\":\"u\"},\"access_token\":\"A\","
          "\"refresh_token\":\"R\",\"token_type\":\"Bearer\",\"expires_in\":60}" },
        { OK "\r\n{\"error\":\"authorization_pending\"}",
          "200 {\"error\":\"authorization_pending\"}" },
        { "HTTP/1.1 400 "
          "\r\n\r\n{\"error\":\"invalid_grant\",\"error_description\":\"real/refresh\"}",
          "400 {\"error\":\"invalid_grant\"}" },
        { "HTTP/1.1 400 \r\n\r\n{\"error\":\"real_access\"}", "400 {\"error\":\"server_error\"}" },
        { "HTTP/1.1 401 \r\n\r\n{\"error\":{\"code\":\"reused\",\"message\":\"m\"}}",
          "401 {\"error\":{\"code\":\"reused\",\"type\":\"reused\"}}" },
        { "HTTP/1.1 302 \r\nLocation: /#token\r\n\r\n", "502 {\"error\":\"server_error\"}" },
    };
    g_auto(GStrv) login = make_login();

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(AjTokenReply) reply = { .raw = g_string_new(cases[i][0]) };

        aj_token_reply_parse(&reply);
        if (!aj_token_reply_is_error(&reply))
            aj_token_reply_forget(reply.body, login);

        g_autofree char *answer = aj_token_reply_is_error(&reply)
                                      ? aj_token_answer_error(login, &reply)
                                      : aj_token_answer(login, &reply, 1000);
        expect_text(cases[i][0], answer, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_jail_cannot_alter_a_refresh_to_its_gain),
        cmocka_unit_test(only_known_headers_reach_the_server),
        cmocka_unit_test(a_reply_is_read_in_each_framing),
        cmocka_unit_test(the_jail_gets_only_what_is_known_to_be_harmless),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
