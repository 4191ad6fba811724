/* What the keeper demands of a parsed request, and what it changes in one. */
#pragma once

#include "helpers/http/request.h"

/*
 * Refuses a request that names a server other than `host`, or that could carry a second request or
 * echo a secret. Removes any Upgrade header but that of a WebSocket.
 */
gboolean aj_http_request_check(AjHttpRequest *request, const char *host, guint16 port,
                               GError **error);

/* Whether an HTTP/1 server must be told to close the connection after this request. */
gboolean aj_http_request_must_be_last(const AjHttpRequest *request);

/*
 * Prepares a request for the [http] rules. Gives its path the one normal spelling, and refuses it
 * if a server could see another method or path.
 */
gboolean aj_http_request_normalize(AjHttpRequest *request, GError **error);
