/* A message socket on the main loop. Sending never waits: what does not fit is queued. */
#pragma once

#include <glib.h>

typedef struct AjChannel AjChannel;

typedef struct {
    gsize message_size;
    /* Owns `fd`, which may be -1. Must not free the channel. */
    void (*received)(void *message, int fd, gpointer data);
    /* The peer left, or broke the protocol. May free the channel. */
    void (*closed)(gpointer data);
} AjChannelClass;

/* Takes `socket`. */
AjChannel *aj_channel_new(int socket, const AjChannelClass *class, gpointer data);
void aj_channel_free(AjChannel *channel);

/* Takes `fd`, which may be -1. */
void aj_channel_send(AjChannel *channel, const void *message, int fd);
