/* The supervisor's side of the broker, which starts at first use and is replaced if it dies. */
#pragma once

#include "net/egress.h"

typedef struct AjBrokerLink AjBrokerLink;

typedef struct {
    /* Called before the jail learns that `name` has this synthetic address. */
    void (*name_assigned)(const char *name, const AjAddress *address, gpointer data);
    /* A proxy client asks for the unchecked `host` and the dial's port. Takes `client`. */
    void (*proxy_request)(const char *host, AjDial *dial, int client, gpointer data);
} AjBrokerEvents;

AjBrokerLink *aj_broker_link_new(AjEgress *egress, const char *program,
                                 const AjBrokerEvents *events, gpointer data);
void aj_broker_link_free(AjBrokerLink *link);

void aj_broker_link_take_dns_socket(AjBrokerLink *link, int socket);

/* How many connections a broker that starts now could carry at once. */
guint aj_broker_find_capacity(void);

/* Takes a client that speaks the HTTP proxy protocol, and has the broker read its request. */
void aj_broker_link_serve_proxy(AjBrokerLink *link, int client);

/* Gives the connection's client to the broker. On failure the client stays in the connection. */
void aj_broker_link_dial(AjBrokerLink *link, AjConnection *connection);

/* Resets a connection, and returns once that is done. The keeper passes the reset on to the jail.
 */
void aj_broker_link_cut(AjBrokerLink *link, AjConnection *connection);

/* Waits until what the jail last sent has been delivered, but only briefly if `interrupted`. */
void aj_broker_link_finish(AjBrokerLink *link, gboolean interrupted);
