/* Routes one connection through the proxy in HTTPS_PROXY or HTTP_PROXY, if it is web traffic. */
#pragma once

#include <glib.h>

typedef struct AjUpstreamProxy AjUpstreamProxy;

/* Each callback may free the AjUpstreamProxy. */
typedef struct {
    /* The route is known. `request` is the client's if that is to be forwarded, or else NULL. */
    void (*chosen)(gboolean uses_proxy, const GString *request, gpointer data);
    /* The callee takes `server`. Without a tunnel, the client may send nothing more. */
    void (*connected)(int server, gboolean is_tunnel, gpointer data);
    /* `problem` is NULL if the client has left or has been answered. */
    void (*ended)(const char *problem, gpointer data);
} AjUpstreamProxyEvents;

/* Consumes only those bytes of `client` that it forwards. Calls no callback before it returns. */
AjUpstreamProxy *aj_upstream_proxy_new(guint32 id, int client, const char *host, guint16 port,
                                       const AjUpstreamProxyEvents *events, gpointer data);
void aj_upstream_proxy_free(AjUpstreamProxy *upstream);

/* Connects to the proxy. Call it once the supervisor has allowed the destination. */
void aj_upstream_proxy_connect(AjUpstreamProxy *upstream);
