/*
 * The syntax of HTTP/1 requests, for the keeper and the broker. An HTTP library repairs a request
 * that two servers could read differently. This parser refuses it.
 */
#pragma once

#include "helpers/http/request.h"

#define AJ_HTTP1_AMBIGUOUS_BODY "the length of the request's body is ambiguous"

/* The length of the head that starts `data`, with its empty line, or 0 if it is incomplete. */
gsize aj_http1_head_length(const char *data, gsize length);

/* `head` ends with its empty line. Clear `request` afterwards, even on failure. */
gboolean aj_http1_parse(const char *head, gsize length, AjHttpRequest *request, GError **error);

/*
 * Appends the head to `out`. `origin` goes before the path: "http://HOST" for a proxy, or else "".
 * `more_headers` is any number of whole lines.
 */
void aj_http1_format(const AjHttpRequest *request, const char *origin, const char *more_headers,
                     GString *out);

/* `line` has no CR LF. Chunk extensions are ignored. */
gboolean aj_http1_parse_chunk_size(const char *line, guint64 *size);
