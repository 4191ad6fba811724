#include "helpers/keeper/credentials.h"

#define BASIC "Basic "

#define AUTHENTICATION_HEADERS                                                                     \
    "authorization api-key private-token x-api-key x-auth-token x-vault-token x-goog-api-key "     \
    "x-subscription-token"

/*
 * Matches the names of the query parameters and cookies with which a client can log in. Google's
 * $httpHeaders holds whole headers.
 */
#define LOGIN_NAME                                                                                 \
    "^\\s*\\$?(key|httpHeaders|.*(api.?key|(access|auth|bearer).?token|session.?(key|token)).*)$"

/* A browser cannot set a WebSocket's headers, so some APIs take the key as a subprotocol. */
#define KEY_PROTOCOL "api-key."

static void clear_credential(gpointer credential)
{
    g_free(((AjCredential *)credential)->text);
}

static char *decode_basic(const char *value)
{
    gsize length = 0;

    if (g_ascii_strncasecmp(value, BASIC, strlen(BASIC)) != 0)
        return NULL;

    g_autofree guchar *bytes = g_base64_decode(value + strlen(BASIC), &length);
    g_autofree char *login = g_strndup((const char *)bytes, length);
    gboolean is_text = strlen(login) == length && !aj_http_has_control(login, '\0');

    return is_text && strchr(login, ':') != NULL ? g_steal_pointer(&login) : NULL;
}

static void add_header(GArray *found, const AjHttpRequest *request, guint header,
                       AjCredentialPlace place)
{
    const char *value = request->values->pdata[header];
    char *login = decode_basic(value);
    AjCredential credential = { place, header, login != NULL ? login : g_strdup(value),
                                login != NULL };

    g_array_append_val(found, credential);
}

static void add_elsewhere(GArray *found, const char *text)
{
    AjCredential credential = { AJ_CREDENTIAL_ELSEWHERE, .text = g_strdup(text) };

    g_array_append_val(found, credential);
}

static void add_pairs(GArray *found, const char *pairs, const char *separators)
{
    g_auto(GStrv) items = g_strsplit_set(pairs, separators, -1);

    for (char **item = items; *item != NULL; item++) {
        const char *equals = strchr(*item, '=');
        g_autofree char *name = equals == NULL ? NULL : g_uri_unescape_segment(*item, equals, NULL);

        if (equals != NULL &&
            (name == NULL ||
             g_regex_match_simple(LOGIN_NAME, name, G_REGEX_RAW | G_REGEX_CASELESS, 0)))
            add_elsewhere(found, equals + 1);
    }
}

GArray *aj_credentials_find(const AjHttpRequest *request, const char *named)
{
    GArray *found = g_array_new(FALSE, FALSE, sizeof(AjCredential));

    g_array_set_clear_func(found, clear_credential);
    for (guint i = 0; i < request->names->len; i++) {
        const char *value = request->values->pdata[i];

        if (aj_http_header_is(request, i, AUTHENTICATION_HEADERS))
            add_header(found, request, i, AJ_CREDENTIAL_USUAL_HEADER);
        else if (aj_http_header_is(request, i, named))
            add_header(found, request, i, AJ_CREDENTIAL_NAMED_HEADER);
        if (aj_http_header_is(request, i, "cookie"))
            add_pairs(found, value, ";");
        if (aj_http_header_is(request, i, "sec-websocket-protocol") &&
            strcasestr(value, KEY_PROTOCOL) != NULL)
            add_elsewhere(found, value);
    }
    add_pairs(found, request->query, "?&;");
    return found;
}

void aj_credential_replace(AjHttpRequest *request, const AjCredential *credential, const char *real)
{
    if (credential->place == AJ_CREDENTIAL_ELSEWHERE || aj_http_has_control(real, '\0'))
        return;

    g_autofree char *encoded = g_base64_encode((const guchar *)real, strlen(real));
    gpointer *value = &request->values->pdata[credential->header];

    g_free(*value);
    *value = credential->is_basic ? g_strconcat(BASIC, encoded, NULL) : g_strdup(real);
}
