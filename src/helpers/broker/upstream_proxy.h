/* Routes one connection through the proxy in HTTPS_PROXY or HTTP_PROXY, if it is web traffic. */
#pragma once

#include <glib.h>

typedef struct AjUpstreamProxy AjUpstreamProxy;

/* Each callback may free the AjUpstreamProxy. */
typedef struct {
    /* The client's first bytes have shown whether to use the proxy. */
    void (*chosen)(gboolean uses_proxy, gpointer data);
    /* The callee takes `server`. Without a tunnel, the client may send nothing more. */
    void (*connected)(int server, gboolean is_tunnel, gpointer data);
    /* `problem` is NULL if the client has left or has been answered. */
    void (*ended)(const char *problem, gpointer data);
} AjUpstreamProxyEvents;

/* Consumes only those bytes of `client` that it forwards. Calls no callback before it returns. */
AjUpstreamProxy *aj_upstream_proxy_new(guint32 id, int client, const char *host, guint16 port,
                                       const AjUpstreamProxyEvents *events, gpointer data);
void aj_upstream_proxy_free(AjUpstreamProxy *upstream);

/* The request that would be forwarded, or NULL for a tunnel. */
const GString *aj_upstream_proxy_request(const AjUpstreamProxy *upstream);

/* Connects to the proxy. Call it once the supervisor has allowed the destination. */
void aj_upstream_proxy_connect(AjUpstreamProxy *upstream);
