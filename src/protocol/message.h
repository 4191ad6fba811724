/* Messages of a fixed size between agentjail's processes, each with at most one descriptor. */
#pragma once

#include <glib.h>

gboolean aj_message_pair(int ends[2], GError **error);

/* `fd` may be -1. `flags` are those of send(2). Failure is reported through errno. */
gboolean aj_message_send(int socket, const void *message, gsize size, int fd, int flags);

/*
 * *fd is -1 if no descriptor came, or we have run out of them. With a NULL `fd`, any descriptor is
 * closed. Fails with EPIPE if the peer has closed, and with EBADMSG for a message of another size.
 */
gboolean aj_message_receive(int socket, void *message, gsize size, int *fd, int flags);

/* For streams and for packets of any size: these return how many bytes passed, or -1. */
gssize aj_message_send_some(int socket, const void *message, gsize size, int fd, int flags);
gssize aj_message_receive_some(int socket, void *message, gsize size, int *fd, int flags);
