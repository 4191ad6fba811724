/* The broker as the supervisor sees it. It starts at first use, and is replaced if it dies. */
#pragma once

#include "net/egress.h"

typedef struct AjBrokerLink AjBrokerLink;

typedef struct {
    /* Comes before the jail hears that `name` has this made-up address. */
    void (*name_given)(const char *name, const AjAddress *address, gpointer data);
    /* A greeted client, which it takes, asks for `host`, as yet unchecked, and the dial's port. */
    void (*wanted)(const char *host, AjDial *dial, int client, gpointer data);
} AjBrokerEvents;

AjBrokerLink *aj_broker_link_new(const AjEgress *egress, const char *program,
                                 const AjBrokerEvents *events, gpointer data);
void aj_broker_link_free(AjBrokerLink *link);

void aj_broker_link_take_dns_socket(AjBrokerLink *link, int socket);

/* How many connections it can carry at once. */
guint aj_broker_link_capacity(const AjBrokerLink *link);

/* Takes a client that thinks it has reached a proxy. */
void aj_broker_link_greet(AjBrokerLink *link, int client);

/* Takes both. A NULL passage is a refusal. */
void aj_broker_link_pass(AjBrokerLink *link, AjConnection *taken, int client);

/* Waits until what the jail last sent has been delivered. */
void aj_broker_link_finish(AjBrokerLink *link, gboolean in_haste);
