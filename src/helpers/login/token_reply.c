#include "helpers/login/token_reply.h"

#include "common/text.h"
#include "helpers/http/http1.h"

enum {
    LONGEST_TOKEN = 7000,
    /* What clients assume of a token whose server does not say. */
    USUAL_LIFETIME = 3600,
    LONGEST_LIFETIME = 1000000000,
};

static const char *const token_names[] = {
    [AJ_LOGIN_ACCESS] = "access_token",
    [AJ_LOGIN_REFRESH] = "refresh_token",
    [AJ_LOGIN_ID] = "id_token",
};

void aj_token_reply_clear(AjTokenReply *reply)
{
    json_decref(reply->body);
    if (reply->raw != NULL)
        g_string_free(reply->raw, TRUE);
}

/* Joins as many chunks as have come. */
static GString *join_chunks(const char *at)
{
    GString *body = g_string_new(NULL);
    guint64 size;

    for (const char *end; (end = strstr(at, "\r\n")) != NULL; at += size + strlen("\r\n")) {
        g_autofree char *line = g_strndup(at, end - at);

        at = end + strlen("\r\n");
        if (!aj_http1_parse_chunk_size(line, &size) || size == 0 ||
            strnlen(at, size + strlen("\r\n")) < size + strlen("\r\n"))
            break;
        g_string_append_len(body, at, (gssize)size);
    }
    return body;
}

/* The request asks the server to close, and a JSON object shows its own end. So no length counts.
 */
gboolean aj_token_reply_parse(AjTokenReply *reply)
{
    const char *at = reply->raw->str;
    g_autofree char *head = NULL;

    do {
        gsize length = aj_http1_head_length(at, strlen(at));

        g_free(head);
        head = g_ascii_strdown(at, (gssize)length);
        at += length;
        if (!aj_text_matches("(?s)http/1\\.[01] [1-5]\\d\\d\\s.*", head))
            return FALSE;
    } while (head[strlen("http/1.1 ")] == '1');

    g_autoptr(GString) body = aj_text_matches("(?s).*\ntransfer-encoding:[ \t]*chunked.*", head)
                                  ? join_chunks(at)
                                  : g_string_new(at);
    json_auto_t *json = json_loadb(body->str, body->len, 0, NULL);

    reply->status = g_ascii_strtoull(head + strlen("http/1.1 "), NULL, 10);
    if (json_is_object(json))
        reply->body = g_steal_pointer(&json);
    return reply->body != NULL;
}

gboolean aj_token_reply_is_error(const AjTokenReply *reply)
{
    /* Some servers report a device code that is still pending with 200. */
    return reply->status >= 300 ||
           (json_object_get(reply->body, "error") != NULL &&
            json_object_get(reply->body, token_names[AJ_LOGIN_ACCESS]) == NULL &&
            json_object_get(reply->body, token_names[AJ_LOGIN_REFRESH]) == NULL);
}

static void set_time(GStrv login, AjLoginField field, const json_t *lifetime, gint64 now)
{
    double seconds = json_is_string(lifetime) ? g_ascii_strtod(json_string_value(lifetime), NULL)
                                              : json_number_value(lifetime);

    if (!(seconds > 0 && seconds < LONGEST_LIFETIME) && field != AJ_LOGIN_EXPIRY)
        return;
    if (!(seconds > 0 && seconds < LONGEST_LIFETIME))
        seconds = USUAL_LIFETIME;

    g_autofree char *time = g_strdup_printf("%" G_GINT64_FORMAT, now + (gint64)seconds * 1000);
    aj_login_set(login, field, time);
}

GStrv aj_token_reply_read(const AjTokenReply *reply, gint64 now)
{
    GStrv login = aj_login_new();

    for (gsize field = 0; field < G_N_ELEMENTS(token_names); field++) {
        const char *token = json_string_value(json_object_get(reply->body, token_names[field]));

        if (token != NULL && strlen(token) <= LONGEST_TOKEN && aj_text_matches("[!-~]+", token))
            aj_login_set(login, field, token);
    }
    if (*login[AJ_LOGIN_ACCESS] != '\0')
        set_time(login, AJ_LOGIN_EXPIRY, json_object_get(reply->body, "expires_in"), now);
    set_time(login, AJ_LOGIN_REFRESH_EXPIRY,
             json_object_get(reply->body, "refresh_token_expires_in"), now);
    aj_login_set(login, AJ_LOGIN_SCOPE, json_string_value(json_object_get(reply->body, "scope")));
    return login;
}

void aj_token_reply_forget(json_t *body, GStrv login)
{
    if (json_is_string(body) && aj_login_leaks(login, json_string_value(body)))
        json_string_set(body, "");
    for (void *at = json_object_iter(body); at != NULL; at = json_object_iter_next(body, at))
        aj_token_reply_forget(json_object_iter_value(at), login);
}

/* Returns the members that the login's description lists, at any depth. */
static json_t *copy_harmless(json_t *object, GStrv login)
{
    json_t *copy = json_object();

    for (void *at = json_object_iter(object); at != NULL; at = json_object_iter_next(object, at)) {
        const char *name = json_object_iter_key(at);
        json_t *value = json_object_iter_value(at);

        if (json_is_array(value) ||
            (strcmp(name, "scope") != 0 && !aj_login_lists(login, AJ_LOGIN_SHOWS, name)))
            continue;
        json_object_set_new(
            copy, name, json_is_object(value) ? copy_harmless(value, login) : json_incref(value));
    }
    return copy;
}

static char *format_answer(guint status, const json_t *body)
{
    g_autofree char *text = json_dumps(body, JSON_COMPACT);

    return g_strdup_printf("%u %s", status, text);
}

static void add_lifetime(json_t *answer, const char *name, const char *time, gint64 now)
{
    gint64 end = CLAMP(g_ascii_strtoll(time, NULL, 10), now, G_MAXINT64 / 2);

    if (*time != '\0')
        json_object_set_new(answer, name, json_integer((end - now) / 1000));
}

char *aj_token_answer(GStrv login, const AjTokenReply *reply, gint64 now)
{
    json_auto_t *answer = copy_harmless(reply != NULL ? reply->body : NULL, login);

    for (gsize field = 0; field < G_N_ELEMENTS(token_names); field++)
        if (*login[field] != '\0')
            json_object_set_new(answer, token_names[field],
                                json_string(login[AJ_LOGIN_PLACEHOLDERS + field]));
    json_object_set_new(answer, "token_type", json_string("Bearer"));
    json_object_set_new(answer, "expires_in", json_integer(USUAL_LIFETIME));
    add_lifetime(answer, "expires_in", login[AJ_LOGIN_EXPIRY], now);
    add_lifetime(answer, "refresh_token_expires_in", login[AJ_LOGIN_REFRESH_EXPIRY], now);
    if (reply == NULL && *login[AJ_LOGIN_SCOPE] != '\0')
        json_object_set_new(answer, "scope", json_string(login[AJ_LOGIN_SCOPE]));
    return format_answer(200, answer);
}

/* A description could quote a token, so only a code that is a few words passes. */
static json_t *copy_code(json_t *code, GStrv login)
{
    const char *text = json_string_value(code);

    return text != NULL && aj_text_matches("[a-z]{1,16}(_[a-z]{1,16}){0,4}", text) &&
                   !aj_login_leaks(login, text)
               ? json_incref(code)
               : json_string("server_error");
}

char *aj_token_answer_error(GStrv login, const AjTokenReply *reply)
{
    json_t *error = json_object_get(reply->body, "error");
    json_t *inner =
        json_object_get(error, json_object_get(error, "code") != NULL ? "code" : "type");
    json_auto_t *answer = json_is_object(error)
                              ? json_pack("{s{soso}}", "error", "code", copy_code(inner, login),
                                          "type", copy_code(inner, login))
                              : json_pack("{so}", "error", copy_code(error, login));

    return format_answer(reply->status / 100 == 3 ? 502 : reply->status, answer);
}
