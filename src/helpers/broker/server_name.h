/* The check that a client which opens with TLS or HTTP names the host that it dialled. */
#pragma once

#include <glib.h>

enum {
    AJ_SERVER_NAME_LIMIT = 64 * 1024,
};

typedef enum {
    /* It may yet turn out to be either, but so far no server could act on it: send it on. */
    AJ_SERVER_NAME_UNDECIDED,
    /* It is one of the two, and is held back until the name can be read. */
    AJ_SERVER_NAME_INCOMPLETE,
    /* The right name, no name, or another protocol. */
    AJ_SERVER_NAME_ACCEPTED,
    AJ_SERVER_NAME_REFUSED,
} AjServerNameCheck;

/* `data` is all that the client has sent. With a refusal, *other is its name, or NULL. */
AjServerNameCheck aj_server_name_inspect(const guint8 *data, gsize length, const char *name,
                                         char **other);

/* Its two halves. Each accepts what is not its protocol. */
AjServerNameCheck aj_tls_hello_inspect(const guint8 *data, gsize length, const char *name,
                                       char **other);
AjServerNameCheck aj_http_head_inspect(const char *text, gsize length, const char *name,
                                       char **other);

/* For those: whether `claimed` is `name`. If not, *other is a copy to show. */
gboolean aj_server_name_matches(const char *claimed, gsize length, const char *name, char **other);
