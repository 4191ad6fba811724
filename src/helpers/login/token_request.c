#include "helpers/login/token_request.h"

#include "common/error.h"
#include "common/text.h"
#include "helpers/http/http1.h"

#define FORM "application/x-www-form-urlencoded"
#define JSON "application/json"

void aj_token_request_clear(AjTokenRequest *request)
{
    aj_http_request_clear(&request->head);
    json_decref(request->parameters);
}

const char *aj_token_request_get(const AjTokenRequest *request, const char *name)
{
    const char *value = json_string_value(json_object_get(request->parameters, name));

    return value != NULL ? value : "";
}

static json_t *parse_form(const char *body)
{
    g_auto(GStrv) pairs = g_strsplit(body, "&", -1);
    json_auto_t *parameters = json_object();

    for (char **pair = pairs; *pair != NULL; pair++) {
        char *equals = strchr(*pair, '=');

        /* Some servers also split a form at a semicolon. */
        if (equals == NULL || strchr(*pair, ';') != NULL)
            return NULL;
        *equals = '\0';

        g_autofree char *value = g_uri_unescape_string(g_strdelimit(equals + 1, "+", ' '), NULL);
        if (value == NULL || json_object_get(parameters, *pair) != NULL ||
            json_object_set_new(parameters, *pair, json_string(value)) < 0)
            return NULL;
    }
    return g_steal_pointer(&parameters);
}

/* Some servers ignore the letter case of a name, or read brackets in it. */
static gboolean has_plain_members(json_t *parameters)
{
    for (void *at = json_object_iter(parameters); at != NULL;
         at = json_object_iter_next(parameters, at))
        if (!aj_text_matches("[a-z][a-z0-9_]*", json_object_iter_key(at)))
            return FALSE;
    return json_is_object(parameters);
}

static AjGrantKind classify(const AjTokenRequest *request, const char *body)
{
    g_autofree char *stem = aj_login_stem_of(aj_token_request_get(request, "refresh_token"));

    if (stem != NULL && strcmp(aj_token_request_get(request, "grant_type"), "refresh_token") == 0)
        return AJ_GRANT_REFRESH;
    if (json_object_get(request->parameters, "code") != NULL ||
        json_object_get(request->parameters, "device_code") != NULL)
        return AJ_GRANT_NEW;
    return strstr(body, AJ_LOGIN_MARK) != NULL ? AJ_GRANT_REFUSED : AJ_GRANT_OTHER;
}

gboolean aj_token_request_parse(const char *text, AjTokenRequest *request, GError **error)
{
    gsize length = aj_http1_head_length(text, strlen(text));
    const char *body = text + length;
    const char *type;

    *request = (AjTokenRequest){ 0 };
    if (!aj_http1_parse(text, length, &request->head, error))
        return FALSE;
    if (strcmp(request->head.method, "POST") != 0 || *request->head.query != '\0' ||
        aj_http_find_header(&request->head, "content-encoding", NULL) > 0 ||
        aj_http_find_header(&request->head, "content-type", &type) != 1 ||
        !aj_text_matches("(?i)(" JSON "|" FORM ")(; ?charset=utf-8)?", type))
        return aj_fail(error, "a request for tokens must POST a form or JSON, with no query");

    request->is_json = g_ascii_strncasecmp(type, JSON, strlen(JSON)) == 0;
    request->parameters =
        request->is_json ? json_loads(body, JSON_REJECT_DUPLICATES, NULL) : parse_form(body);
    if (!has_plain_members(request->parameters))
        return aj_fail(error, "a parameter of the request for tokens is malformed or repeated");
    request->grant = classify(request, body);
    return TRUE;
}

static gboolean is_on_server(const char *resource, const char *server)
{
    gsize length = strlen(resource);

    /* A client may name the server's URL, or a directory above it. */
    return aj_text_matches("https?://[^/]+(/.*)?", resource) &&
           strncmp(resource, server, length - g_str_has_suffix(resource, "/")) == 0 &&
           strchr("/?", server[length - g_str_has_suffix(resource, "/")]) != NULL;
}

gboolean aj_token_request_is_for(const AjTokenRequest *request, GStrv login)
{
    return *login[AJ_LOGIN_SERVER] == '\0' ||
           is_on_server(aj_token_request_get(request, "resource"), login[AJ_LOGIN_SERVER]);
}

static const char *get_client(GStrv login)
{
    return login[*login[AJ_LOGIN_CLIENT] != '\0' ? AJ_LOGIN_CLIENT : AJ_LOGIN_CLIENT_ID];
}

/* The jail decides nothing that the server would go by. Otherwise it could widen or spoil a login.
 */
static json_t *choose_for_refresh(const AjTokenRequest *request, GStrv login, GError **error)
{
    json_auto_t *chosen = json_object();
    json_t *given = request->parameters;

    for (void *at = json_object_iter(given); at != NULL; at = json_object_iter_next(given, at)) {
        const char *name = json_object_iter_key(at);
        const char *value = aj_token_request_get(request, name);

        if ((strcmp(name, "client_id") == 0 && *get_client(login) != '\0' &&
             strcmp(value, get_client(login)) != 0) ||
            (strcmp(name, "resource") == 0 && !is_on_server(value, login[AJ_LOGIN_SERVER]))) {
            aj_fail(error, "the refresh names another %s than the login's", name);
            return NULL;
        }
        if (strcmp(name, "refresh_token") == 0)
            value = login[AJ_LOGIN_REFRESH];
        else if (strcmp(name, "scope") == 0)
            value = login[AJ_LOGIN_SCOPE];
        else if (!aj_text_matches("grant_type|client_id|client_secret|resource", name) &&
                 !aj_login_lists(login, AJ_LOGIN_EXTRAS, name))
            continue;
        if (*value != '\0')
            json_object_set_new(chosen, name, json_string(value));
    }
    return g_steal_pointer(&chosen);
}

static char *format_form(json_t *parameters)
{
    GString *form = g_string_new(NULL);

    for (void *at = json_object_iter(parameters); at != NULL;
         at = json_object_iter_next(parameters, at)) {
        g_string_append_printf(form, "%s%s=", form->len > 0 ? "&" : "", json_object_iter_key(at));
        g_string_append_uri_escaped(form, json_string_value(json_object_iter_value(at)), NULL,
                                    FALSE);
    }
    return g_string_free(form, FALSE);
}

/* A client proves itself in the body or in a header. The jail has a placeholder for its secret. */
static void add_client_secret(const AjTokenRequest *request, GStrv login, json_t *parameters,
                              GString *out)
{
    const char *secret = login[AJ_LOGIN_CLIENT_SECRET];
    const char *header;

    if (*secret != '\0' &&
        strstr(aj_token_request_get(request, "client_secret"), AJ_LOGIN_MARK) != NULL)
        json_object_set_new(parameters, "client_secret", json_string(secret));
    if (aj_http_find_header(&request->head, "authorization", &header) != 1 ||
        !g_str_has_prefix(header, "Basic "))
        return;

    gsize length;
    g_autofree guchar *given = g_base64_decode(header + strlen("Basic "), &length);
    g_autofree char *pair = g_strconcat(get_client(login), ":", secret, NULL);
    g_autofree char *encoded = g_base64_encode((guchar *)pair, strlen(pair));

    if (*secret != '\0' && memmem(given, length, AJ_LOGIN_MARK, strlen(AJ_LOGIN_MARK)) != NULL)
        g_string_append_printf(out, "Authorization: Basic %s\r\n", encoded);
    else if (request->grant == AJ_GRANT_NEW || *login[AJ_LOGIN_SERVER] != '\0')
        g_string_append_printf(out, "Authorization: %s\r\n", header);
}

GString *aj_token_request_begin(const char *method, GUri *server, const char *path)
{
    g_autofree char *origin = g_uri_join(G_URI_FLAGS_NONE, NULL, NULL, g_uri_get_host(server),
                                         g_uri_get_port(server), "", NULL, NULL);
    GString *out = g_string_new(NULL);

    g_string_printf(out,
                    "%s %s HTTP/1.1\r\nHost: %s\r\nAccept: " JSON "\r\n"
                    "Accept-Encoding: identity\r\nConnection: close\r\n",
                    method, path, origin + strlen("//"));
    return out;
}

GString *aj_token_request_format(const AjTokenRequest *request, GStrv login, GUri *url,
                                 GError **error)
{
    const AjHttpRequest *head = &request->head;
    json_auto_t *parameters = request->grant == AJ_GRANT_REFRESH
                                  ? choose_for_refresh(request, login, error)
                                  : json_deep_copy(request->parameters);
    if (parameters == NULL)
        return NULL;

    GString *out = aj_token_request_begin("POST", url, g_uri_get_path(url));

    /* Some servers refuse a client that they do not recognise by its headers. */
    for (guint i = 0; i < head->names->len; i++)
        if (aj_http_header_is(head, i, "user-agent") ||
            aj_login_lists(login, AJ_LOGIN_EXTRAS, head->names->pdata[i]))
            g_string_append_printf(out, "%s: %s\r\n", (const char *)head->names->pdata[i],
                                   (const char *)head->values->pdata[i]);
    add_client_secret(request, login, parameters, out);

    g_autofree char *body =
        request->is_json ? json_dumps(parameters, JSON_COMPACT) : format_form(parameters);

    g_string_append_printf(out, "Content-Type: %s\r\nContent-Length: %zu\r\n\r\n%s",
                           request->is_json ? JSON : FORM, strlen(body), body);
    return out;
}
