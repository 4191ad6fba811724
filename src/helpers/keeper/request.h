/* The head of an HTTP/1 request. What two servers could read differently is refused, not mended. */
#pragma once

#include <glib.h>

enum {
    AJ_REQUEST_MAX_HEAD = 64 * 1024,
};

typedef struct {
    char *method;
    char *path;
    char *query; /* with its '?', or empty */
    gboolean is_http_1_0;
    gboolean was_for_proxy;
    GPtrArray *names;
    GPtrArray *values;
    guint64 body_length;
    gboolean is_chunked;
    gboolean wants_websocket;
} AjRequest;

typedef struct {
    const char *placeholder;
    const char *value;
} AjSwap;

/* `head` ends with its empty line. Every name that it gives for its server must be `host`. */
gboolean aj_request_parse(const GString *head, const char *host, guint16 port, AjRequest *request,
                          GError **error);
void aj_request_clear(AjRequest *request);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjRequest, aj_request_clear)

/* Before it is judged: gives the path its one spelling, and refuses what could mean another. */
gboolean aj_request_normalize(AjRequest *request, GError **error);

/* Puts a secret in the place of its placeholder, in authentication headers only. */
void aj_request_swap(AjRequest *request, const AjSwap *swap);

void aj_request_format(const AjRequest *request, GString *out);

/* `line` is without its end. Extensions are dropped. */
gboolean aj_request_parse_chunk_size(const char *line, guint64 *size);
