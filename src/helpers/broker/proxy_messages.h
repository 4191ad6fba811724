/*
 * The messages of HTTP proxies: those exchanged with an upstream proxy, and those of clients that
 * use the broker as their proxy (gate = proxy). Nothing here touches a socket.
 */
#pragma once

#include "helpers/http/http1.h"

enum {
    /* Limits a request with its body, and a reply's head. A new socket takes this much at once. */
    AJ_PROXY_MAX_BYTES = 16384,
};

typedef struct {
    char *host;
    guint16 port;
    char *login; /* a whole Proxy-Authorization line, or "" */
} AjProxy;

/* `url` is a value of HTTPS_PROXY. No error quotes it, since it may hold a password. */
gboolean aj_proxy_parse(const char *url, AjProxy *proxy, GError **error);
void aj_proxy_clear(AjProxy *proxy);

typedef enum {
    AJ_CLIENT_UNDECIDED,
    AJ_CLIENT_TLS,
    AJ_CLIENT_HTTP,
    AJ_CLIENT_OTHER,
} AjClientKind;

/* Guesses a client's protocol from its first bytes. */
AjClientKind aj_proxy_sniff(const char *data, gsize length);

/* A CONNECT request. `authority` is HOST:PORT. */
GString *aj_proxy_tunnel_request(const AjProxy *proxy, const char *authority);

/*
 * Rewrites a client's request for the upstream proxy, and gives the length of its body. NULL unless
 * the request is small and its end is certain, since no byte after it may reach the proxy.
 */
GString *aj_proxy_forward_request(const AjProxy *proxy, const char *authority, const char *head,
                                  gsize length, gsize *body_length);

/* The status code in the head of a reply, or 0 if that is not HTTP. */
guint aj_proxy_status(const char *head, gsize length);

/*
 * Reduces an error reply to its status and the headers that clients act on, since a proxy's error
 * page may quote the login.
 */
char *aj_proxy_strip_reply(const char *head, gsize length);

/* The host that a client asks its proxy for, or NULL if the request is malformed. */
char *aj_proxy_read_target(const char *head, gsize length, guint16 *port, gboolean *is_tunnel);

/*
 * Rewrites a proxy request for the origin server, or returns NULL if it is malformed. Adds
 * "Connection: close", since the next request may be for another host.
 */
GString *aj_proxy_direct_request(const char *head, gsize length);
