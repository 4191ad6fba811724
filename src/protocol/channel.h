/* A message socket on the main loop. Sending never waits: what does not fit is queued. */
#pragma once

#include <glib.h>

typedef struct AjChannel AjChannel;

typedef struct {
    gsize message_size;
    /* The callee takes `fd`, which may be -1. It must not free the channel. */
    void (*received)(void *message, int fd, gpointer data);
    /* The peer has closed, or broke the protocol. The callee may free the channel. */
    void (*closed)(gpointer data);
} AjChannelClass;

/* Takes `socket`. */
AjChannel *aj_channel_new(int socket, const AjChannelClass *class, gpointer data);
void aj_channel_free(AjChannel *channel);

/* Takes `fd`, which may be -1. */
void aj_channel_send(AjChannel *channel, const void *message, int fd);

/* Waits for the peer outside the main loop, and makes the callbacks. FALSE after a timeout. */
gboolean aj_channel_await(AjChannel *channel, int timeout_ms);
