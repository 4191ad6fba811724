/*
 * agentjail-login: serves one request that the jail sent to a token endpoint. It sends the request
 * on with the real token, has the supervisor store the new ones, and answers with placeholders.
 */
#include "common/error.h"
#include "common/fd.h"
#include "helpers/keeper/trust.h"
#include "helpers/login/server.h"
#include "helpers/login/token_request.h"
#include "protocol/helper.h"

enum {
    /* Agents refresh a token that has less than five minutes left. */
    FRESH_MS = 6 * 60 * 1000,
};

static gint64 now_ms(void)
{
    return g_get_real_time() / 1000;
}

static void refuse(guint status, const char *why)
{
    g_autofree char *text = g_strdup_printf("%u %s", status, why);

    aj_supervisor_tell(AJ_EXCHANGE_REFUSAL, text);
}

/* Takes `text`. */
static void answer(char *text)
{
    aj_supervisor_tell(AJ_EXCHANGE_ANSWER, text);
    g_free(text);
}

/* If the supervisor has no login to give, it answers the jail itself and ends this process. */
static GStrv receive_login(void)
{
    g_autofree char *packed = aj_supervisor_receive(NULL);
    GStrv login = aj_login_unpack(packed);

    return login != NULL ? login : aj_login_new();
}

static GStrv find_login(const AjTokenRequest *request)
{
    g_autofree char *stem = aj_login_stem_of(aj_token_request_get(request, "refresh_token"));

    aj_supervisor_tell(AJ_EXCHANGE_FIND, stem);
    return receive_login();
}

/* Whether somebody else has refreshed the login since the jail got its placeholder. */
static gboolean is_ahead(GStrv login, const AjTokenRequest *request)
{
    return *login[AJ_LOGIN_ACCESS] != '\0' &&
           strcmp(login[AJ_LOGIN_PLACEHOLDERS + AJ_LOGIN_REFRESH],
                  aj_token_request_get(request, "refresh_token")) != 0 &&
           (*login[AJ_LOGIN_EXPIRY] == '\0' ||
            g_ascii_strtoll(login[AJ_LOGIN_EXPIRY], NULL, 10) > now_ms() + FRESH_MS);
}

static void answer_error(const AjTokenRequest *request, GStrv login, const AjTokenReply *reply)
{
    /* An agent that takes no lock may have used the token first. */
    g_auto(GStrv) again = request->grant == AJ_GRANT_REFRESH ? find_login(request) : NULL;

    answer(again != NULL && is_ahead(again, request) ? aj_token_answer(again, NULL, now_ms())
                                                     : aj_token_answer_error(login, reply));
}

static void take_tokens(const AjTokenRequest *request, GStrv login, const AjTokenReply *reply)
{
    g_auto(GStrv) update = aj_token_reply_read(reply, now_ms());
    g_auto(GStrv) stored = NULL;

    aj_login_set(update, AJ_LOGIN_CLIENT, aj_token_request_get(request, "client_id"));
    /* A refresh token alone is stored too, since the old one is spent. */
    if (*update[AJ_LOGIN_ACCESS] != '\0' || *update[AJ_LOGIN_REFRESH] != '\0') {
        g_autofree char *packed = aj_login_pack(update);

        aj_supervisor_tell(AJ_EXCHANGE_STORE, packed);
        stored = receive_login();
    }
    if (*update[AJ_LOGIN_ACCESS] == '\0') {
        aj_supervisor_tell(AJ_EXCHANGE_SAVE, reply->raw->str);
        return;
    }

    aj_token_reply_forget(reply->body, login);
    aj_token_reply_forget(reply->body, update);
    answer(aj_token_answer(stored, reply, now_ms()));
}

static gboolean has_known_endpoint(GStrv login)
{
    return *login[AJ_LOGIN_ENDPOINT] != '\0' || *login[AJ_LOGIN_TOKEN_URL] != '\0';
}

static void forward(const AjTokenRequest *request, GStrv login, GUri *url)
{
    const char *issuer = login[*login[AJ_LOGIN_ISSUER] != '\0' ? AJ_LOGIN_ISSUER : AJ_LOGIN_SERVER];
    g_autoptr(GError) error = NULL;
    g_autoptr(GString) outgoing = aj_token_request_format(request, login, url, &error);
    g_auto(AjTokenReply) reply = { 0 };

    if (outgoing == NULL)
        refuse(403, error->message);
    else if (request->grant == AJ_GRANT_REFRESH && is_ahead(login, request))
        answer(aj_token_answer(login, NULL, now_ms()));
    else if ((!has_known_endpoint(login) && !aj_server_check_endpoint(url, issuer, &error)) ||
             !aj_server_fetch(url, outgoing, &reply, &error))
        refuse(502, error->message);
    else if (reply.raw->len == 0)
        refuse(502, "the server closed the connection without a reply; try again");
    else if (aj_token_reply_is_error(&reply))
        answer_error(request, login, &reply);
    else
        take_tokens(request, login, &reply);
}

static void serve(GUri *url, const char *text, GStrv any)
{
    g_auto(AjTokenRequest) request = { 0 };
    g_autoptr(GError) error = NULL;
    gboolean is_read = aj_token_request_parse(text, &request, &error);
    g_auto(GStrv) found =
        is_read && request.grant == AJ_GRANT_REFRESH ? find_login(&request) : NULL;

    if (found != NULL)
        forward(&request, found, url);
    else if (is_read && request.grant == AJ_GRANT_NEW && aj_token_request_is_for(&request, any))
        forward(&request, any, url);
    /* Where the endpoint is not known, the server's other forms come here too. */
    else if (!has_known_endpoint(any) || (is_read && request.grant != AJ_GRANT_REFUSED))
        answer(g_strdup(""));
    else if (is_read)
        refuse(403, "a login cannot be traded for another credential in the jail; do that outside");
    else
        refuse(400, error->message);
}

int main(void)
{
    g_autoptr(GError) error = NULL;
    aj_autofd int trust = -1;

    aj_helper_start();
    json_object_seed(0); /* Later it could not open /dev/urandom. */

    /* Like the keeper, it can open no file and no socket. */
    gboolean is_confined = aj_helper_confine(&aj_filters[AJ_FILTER_KEEPER], NULL, 0, &error);

    g_free(aj_supervisor_receive(&trust));

    g_autofree char *order = aj_supervisor_receive(NULL);
    g_auto(GStrv) any = receive_login();
    g_auto(GStrv) parts = g_strsplit(order, "\n", 2);
    g_autoptr(GUri) url =
        is_confined && aj_trust_open(trust, &error)
            ? g_uri_parse(parts[0], G_URI_FLAGS_ENCODED | G_URI_FLAGS_SCHEME_NORMALIZE, &error)
            : NULL;

    if (url == NULL)
        refuse(503, error->message);
    else
        serve(url, parts[1], any);
    /* The supervisor ends this process once it has the answer. */
    g_free(aj_supervisor_receive(NULL));
    return 0;
}
