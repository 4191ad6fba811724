/* What agentjail-login asks of the supervisor, and through it of the server. */
#pragma once

#include "helpers/login/token_reply.h"

/* Waits for the supervisor's next message, and returns its text. `fd` may be NULL. */
char *aj_supervisor_receive(int *fd);

void aj_supervisor_tell(AjExchangeKind kind, const char *text);

/* Sends one request on a new connection. Fails only if the server cannot have seen the request. */
gboolean aj_server_fetch(GUri *server, const GString *request, AjTokenReply *reply, GError **error);

/*
 * Whether the metadata (RFC 8414) of `issuer`, which is on the same server, names `url` as its
 * token endpoint.
 */
gboolean aj_server_check_endpoint(GUri *url, const char *issuer, GError **error);
