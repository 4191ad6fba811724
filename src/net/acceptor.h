/* A listening socket in the jail's network, whose clients the main loop accepts. */
#pragma once

#include "common/address.h"

typedef struct AjAcceptor AjAcceptor;

/* Takes `client`. */
typedef void (*AjAccepted)(const AjAcceptor *acceptor, int client, const AjEndpoint *source);

struct AjAcceptor {
    int socket;
    guint watch;
    AjEndpoint endpoint;
    AjAccepted accepted;
    gpointer data;
};

/* An empty list. Removing an acceptor from it closes the socket. */
GPtrArray *aj_acceptors_new(void);

/* Takes `socket`. */
gboolean aj_acceptors_add(GPtrArray *acceptors, int socket, AjAccepted accepted, gpointer data,
                          GError **error);

/* Accepts every client that still waits. */
void aj_acceptors_drain(const GPtrArray *acceptors);
