/* A request to a token endpoint, the server's reply, and a login file. */
#include "fuzz.h"
#include "helpers/http/http1.h"
#include "helpers/login/token_reply.h"
#include "helpers/login/token_request.h"
#include "helpers/parse/parsers.h"

static GStrv make_login(const char *entry)
{
    GStrv login = aj_login_new();

    aj_login_set(login, AJ_LOGIN_ENTRY, entry);
    aj_login_set(login, AJ_LOGIN_ACCESS, "access");
    aj_login_set(login, AJ_LOGIN_REFRESH, "more/refresh");
    aj_login_set(login, AJ_LOGIN_CLIENT_SECRET, "secret");
    aj_login_set(login, AJ_LOGIN_EXPIRY_SECONDS, "ends");
    aj_login_set(login, AJ_LOGIN_SCOPE, "scope");
    aj_login_set(login, AJ_LOGIN_SERVER, "https://a.test/mcp");
    aj_login_set(login, AJ_LOGIN_SHOWS, "account, uuid");
    return login;
}

/* What is sent is one well-formed request, and only a refresh has the refresh token added. */
static void check_request(const char *text, GStrv login)
{
    g_autoptr(GUri) url = g_uri_parse("https://a.test/token", 0, NULL);
    g_auto(AjTokenRequest) request = { 0 };
    g_auto(AjTokenRequest) again = { 0 };

    if (!aj_token_request_parse(text, &request, NULL) || json_object_size(request.parameters) == 0)
        return;
    aj_token_request_is_for(&request, login);

    g_autoptr(GString) sent = aj_token_request_format(&request, login, url, NULL);
    if (sent == NULL)
        return;
    require(aj_token_request_parse(sent->str, &again, NULL));
    require(again.head.body_length == sent->len - aj_http1_head_length(sent->str, sent->len));
    require(strcmp(aj_token_request_get(&again, "refresh_token"),
                   request.grant == AJ_GRANT_REFRESH
                       ? login[AJ_LOGIN_REFRESH]
                       : aj_token_request_get(&request, "refresh_token")) == 0);
}

static GStrv read_reply(AjBytes bytes, GStrv login)
{
    g_auto(AjTokenReply) reply = { .raw = string_of(bytes) };

    aj_token_reply_parse(&reply);

    GStrv update = aj_token_reply_read(&reply, 1000);

    aj_token_reply_forget(reply.body, update);
    g_free(aj_token_reply_is_error(&reply) ? aj_token_answer_error(login, &reply)
                                           : aj_token_answer(login, &reply, 1000));
    return update;
}

static void check_file(const GString *text, const char *entry, GStrv update)
{
    g_auto(GStrv) description = make_login(entry);
    g_autofree char *packed = aj_login_pack(description);
    g_auto(GStrv) read = aj_parse_login_read(text, (char *[]){ "/a", packed, NULL });

    for (guint i = 1; read != NULL && read[i] != NULL; i++) {
        g_auto(GStrv) login = aj_login_unpack(read[i]);

        require(login != NULL);
        aj_login_set(update, AJ_LOGIN_ENTRY, login[AJ_LOGIN_ENTRY]);
    }

    g_autofree char *change = aj_login_pack(update);

    g_strfreev(aj_parse_login_store(text, (char *[]){ "", change, packed, NULL }));
    g_strfreev(aj_parse_login_merge(text, (char *[]){ "", "kept", packed, NULL }));
    g_strfreev(aj_parse_login_merge(text, (char *[]){ text->str, "kept", packed, NULL }));
}

void fuzz(AjBytes input)
{
    static const char *const entries[] = { "", "*", "main", "main/*" };
    g_auto(GStrv) login = make_login("");
    g_autofree char *request = take_text(&input);
    g_auto(GStrv) update = read_reply(take_part(&input), login);
    g_autoptr(GString) file = string_of(input);

    check_request(request, login);
    for (gsize i = 0; i < G_N_ELEMENTS(entries); i++)
        check_file(file, entries[i], update);
}
