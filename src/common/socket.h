#pragma once

#include "common/address.h"

/* Makes close() reset the TCP connection, so that the peer sees an error and not an end. */
void aj_socket_set_abortive(int fd, gboolean abortive);

/* Resets the connection, and closes the socket. */
void aj_socket_reset(int *fd);

/*
 * Accepts a client as a non-blocking socket, or returns -1. If no descriptor is free, the client is
 * reset: left in the queue, it would make the main loop spin. `source` may be NULL.
 */
int aj_socket_accept(int listener, AjEndpoint *source);
