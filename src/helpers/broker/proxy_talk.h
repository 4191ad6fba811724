/* What is said to a company's HTTP proxy. None of this touches a socket. */
#pragma once

#include <glib.h>

enum {
    /* Of a request with its body, and of a reply's head: what a fresh socket takes at once. */
    AJ_PROXY_MAX_BYTES = 16384,
};

typedef struct {
    char *host;
    guint16 port;
    char *login; /* a whole header line, or "" */
} AjProxy;

/* `url` is as HTTPS_PROXY has it. No error quotes it, since it may hold a password. */
gboolean aj_proxy_parse(const char *url, AjProxy *proxy, GError **error);
void aj_proxy_clear(AjProxy *proxy);

typedef enum {
    AJ_CLIENT_UNDECIDED,
    AJ_CLIENT_TLS,
    AJ_CLIENT_HTTP,
    AJ_CLIENT_OTHER,
} AjClientKind;

AjClientKind aj_proxy_sniff(const char *data, gsize length);

/* The length of an HTTP head with its empty line, or 0 where it has not ended. */
gsize aj_proxy_head_length(const char *data, gsize length);

/* `authority` is HOST:PORT. */
GString *aj_proxy_tunnel_request(const AjProxy *proxy, const char *authority);

/*
 * A client's head as a proxy wants it, and the length of its body. NULL unless it is a plain
 * request whose end is beyond doubt: nothing after it may ever reach the proxy.
 */
GString *aj_proxy_forward_request(const AjProxy *proxy, const char *authority, const char *head,
                                  gsize length, gsize *body_length);

/* Of a reply's head; 0 where it is not HTTP. */
guint aj_proxy_status(const char *head, gsize length);

/* Its status and what a client acts on. A proxy's own error page may quote the login. */
char *aj_proxy_bare_reply(const char *head, gsize length);

/* With gate = proxy: the host that a client's head asks for, or NULL. */
char *aj_proxy_read_target(const char *head, gsize length, guint16 *port, gboolean *is_tunnel);

/* Such a plain request as its server wants it, and as the last: the next may be for another. */
GString *aj_proxy_direct_request(const char *head, gsize length);
