/* Checks that a TLS or HTTP client asks its server for the same host that it connected to. */
#pragma once

#include <glib.h>

enum {
    AJ_SERVER_NAME_LIMIT = 64 * 1024,
};

typedef enum {
    /* The bytes may still become TLS or HTTP, but no server can act on them yet. Send them. */
    AJ_SERVER_NAME_UNDECIDED,
    /* The bytes are TLS or HTTP. Hold them back until the name can be read. */
    AJ_SERVER_NAME_INCOMPLETE,
    /* The right name, no name, or another protocol. */
    AJ_SERVER_NAME_ACCEPTED,
    AJ_SERVER_NAME_REFUSED,
} AjServerNameCheck;

/* Where an accepted HTTP request ends. */
typedef struct {
    gsize head_length; /* 0 for another protocol */
    guint64 body_length;
    gboolean is_chunked;
} AjFraming;

/* `data` starts a connection or a request. On a refusal, *other is the name asked for, or NULL. */
AjServerNameCheck aj_server_name_inspect(const guint8 *data, gsize length, const char *name,
                                         AjFraming *framing, char **other);

/* The check for each protocol. Each accepts bytes of any other protocol. */
AjServerNameCheck aj_tls_hello_inspect(const guint8 *data, gsize length, const char *name,
                                       char **other);
AjServerNameCheck aj_http_head_inspect(const char *text, gsize length, const char *name,
                                       AjFraming *framing, char **other);

/* Whether `claimed` is `name`. If not, *other is a copy of it for messages. */
gboolean aj_server_name_matches(const char *claimed, gsize length, const char *name, char **other);
