/* Taking one connection through the company's proxy, where its client would have used it. */
#pragma once

#include <glib.h>

typedef struct AjUpstreamProxy AjUpstreamProxy;

/* Each may free the hop. */
typedef struct {
    /* The client has shown what it speaks. */
    void (*chosen)(gboolean uses_proxy, gpointer data);
    /* `server` is the caller's to close. Unless it is a tunnel, the client has no more to send. */
    void (*connected)(int server, gboolean is_tunnel, gpointer data);
    /* With a NULL `problem`, the client has left or has had its answer. */
    void (*ended)(const char *problem, gpointer data);
} AjUpstreamProxyEvents;

/* Reads nothing from `client` that it does not pass on. No event comes before this returns. */
AjUpstreamProxy *aj_upstream_proxy_new(guint32 id, int client, const char *host, guint16 port,
                                       const AjUpstreamProxyEvents *events, gpointer data);
void aj_upstream_proxy_free(AjUpstreamProxy *hop);

/* The request that would be forwarded, or NULL for a tunnel. */
const GString *aj_upstream_proxy_request(const AjUpstreamProxy *hop);

/* Once the destination is permitted. */
void aj_upstream_proxy_connect(AjUpstreamProxy *hop);
