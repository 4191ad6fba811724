#pragma once

#include "common/address.h"

/* Whether closing a TCP socket resets it, so that its peer sees a failure and not an end. */
void aj_socket_set_abortive(int fd, gboolean abortive);

/* Closes it that way. */
void aj_socket_reset(int *fd);

/*
 * The next client, not blocking, or -1. One for which no descriptor is left is reset: waiting, it
 * would keep the listener ready and the main loop spinning. `source` may be NULL.
 */
int aj_socket_accept(int listener, AjEndpoint *source);
