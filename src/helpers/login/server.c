#include "helpers/login/server.h"

#include <fcntl.h>

#include "common/error.h"
#include "common/fd.h"
#include "helpers/keeper/stream.h"
#include "helpers/login/token_request.h"
#include "protocol/helper.h"

enum {
    MAX_REPLY_BYTES = 256 * 1024,
};

char *aj_supervisor_receive(int *fd)
{
    g_autofree AjExchangeMessage *message = g_new(AjExchangeMessage, 1);
    aj_autofd int received = aj_helper_receive(message, sizeof *message);

    if (fd != NULL)
        *fd = aj_fd_steal(&received);
    return g_strndup(message->text, sizeof message->text);
}

void aj_supervisor_tell(AjExchangeKind kind, const char *text)
{
    g_autofree AjExchangeMessage *message = g_new0(AjExchangeMessage, 1);

    message->kind = kind;
    g_strlcpy(message->text, text, sizeof message->text);
    aj_helper_reply(message, sizeof *message);
}

static gboolean connect_to(GUri *server, AjStream *stream, GError **error)
{
    aj_supervisor_tell(AJ_EXCHANGE_DIAL, "");
    g_free(aj_supervisor_receive(&stream->fd));
    if (fcntl(stream->fd, F_SETFL, 0) < 0)
        return aj_fail(error, "the server was not reached; see agentjail log");
    return strcmp(g_uri_get_scheme(server), "http") == 0 ||
           aj_stream_connect_tls(stream, g_uri_get_host(server), AJ_PROTOCOL_HTTP1, error);
}

gboolean aj_server_fetch(GUri *server, const GString *request, AjTokenReply *reply, GError **error)
{
    g_autofree AjStream *stream = g_new0(AjStream, 1);
    gboolean is_connected = connect_to(server, stream, error);

    reply->raw = g_string_new(NULL);
    if (is_connected && aj_stream_write(stream, request->str, request->len))
        while (!aj_token_reply_parse(reply) && reply->raw->len < MAX_REPLY_BYTES &&
               aj_stream_fill(stream)) {
            g_string_append_len(reply->raw, stream->buffer, (gssize)stream->end);
            stream->start = stream->end;
        }
    aj_stream_close(stream);
    return is_connected;
}

static gboolean is_same_url(GUri *url, const char *text)
{
    g_autoptr(GUri) other =
        g_uri_parse(text, G_URI_FLAGS_ENCODED | G_URI_FLAGS_SCHEME_NORMALIZE, NULL);
    g_autofree char *wanted = g_uri_to_string(url);
    g_autofree char *found = other != NULL ? g_uri_to_string(other) : NULL;

    return g_strcmp0(wanted, found) == 0;
}

gboolean aj_server_check_endpoint(GUri *url, const char *issuer, GError **error)
{
    g_autofree char *path = NULL;

    if (!g_uri_split(issuer, G_URI_FLAGS_ENCODED, NULL, NULL, NULL, NULL, &path, NULL, NULL, error))
        return FALSE;
    if (g_str_has_suffix(path, "/"))
        path[strlen(path) - 1] = '\0';

    /* The places that MCP's clients try. Without a path, the first two are all. */
    const char *const places[][2] = {
        { "/.well-known/oauth-authorization-server", path },
        { "/.well-known/openid-configuration", path },
        { path, "/.well-known/openid-configuration" },
        { "/.well-known/oauth-authorization-server", "" },
        { "/.well-known/openid-configuration", "" },
    };
    for (gsize i = 0; i < (*path != '\0' ? G_N_ELEMENTS(places) : 2); i++) {
        g_autofree char *place = g_strconcat(places[i][0], places[i][1], NULL);
        g_autoptr(GString) request = aj_token_request_begin("GET", url, place);
        g_auto(AjTokenReply) reply = { 0 };

        if (!aj_server_fetch(url, g_string_append(request, "\r\n"), &reply, error))
            return FALSE;

        const char *named = json_string_value(json_object_get(reply.body, "token_endpoint"));
        if (reply.status == 200 && named != NULL)
            return is_same_url(url, named) ||
                   aj_fail(error, "the server's metadata names another token endpoint");
    }
    return aj_fail(error, "the server has no metadata that names its token endpoint");
}
