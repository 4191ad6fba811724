/*
 * Versioned messages, for peers that may be of different builds: on the control socket, and between
 * the supervisor and init. A frame is a little-endian header of 12 bytes, and then its body.
 * Failure is reported through errno. agentjail-init links this, so it calls nothing of GLib's.
 */
#pragma once

#include <glib.h>

enum {
    AJ_FRAME_VERSION = 1,
    /* More than the arguments and environment that execve() accepts. */
    AJ_FRAME_MAX_BODY = 8 * 1024 * 1024,
    AJ_FRAME_MAX_PACKET = 4096,
};

/* Kinds are numbered by hand and never reused. A protocol's own kinds start at 16. */
enum {
    AJ_UNSUPPORTED = 1,   /* the reply to an unknown kind, with the same id */
    AJ_WRONG_VERSION = 2, /* the reply to a frame that cannot be read; its body says so in words */
};

typedef struct {
    guint16 kind;
    guint32 id;     /* the request, or for init the command */
    guint32 length; /* of the body */
    char *body;     /* in a received frame, a NUL follows it */
} AjFrame;

/* Frames to send, whose body is two 32-bit numbers or a text. */
#define AJ_NUMBERS_FRAME(kind, id, first, second)                                                  \
    (&(AjFrame){ kind, id, 8, (char *)(guint32[]){ GUINT32_TO_LE(first), GUINT32_TO_LE(second) } })
#define AJ_TEXT_FRAME(kind, id, text) (&(AjFrame){ kind, id, strlen(text), (char *)(text) })

/* Frees the body of a received frame. */
void aj_frame_clear(AjFrame *frame);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjFrame, aj_frame_clear)

/* The body's 32-bit number at `index`, or 0 if the body is too short. */
guint32 aj_frame_number(const AjFrame *frame, guint index);

/* `fd` may be -1. `flags` are those of send(2). */
gboolean aj_frame_send(int socket, const AjFrame *frame, int fd, int flags);

/*
 * Waits for the next frame on a stream socket, and replaces the contents of `frame`. *fd gets the
 * attached descriptor or -1; `fd` may be NULL. Fails with EPIPE if the peer has closed, EPROTO for
 * another version, and EBADMSG for a wrong length. The stream is unusable after a failure.
 */
gboolean aj_frame_receive(int socket, AjFrame *frame, int *fd);

/* Like aj_frame_receive(), on a SOCK_SEQPACKET socket with one frame to a packet. Never waits. */
gboolean aj_frame_receive_packet(int socket, AjFrame *frame);

/* Sends AJ_WRONG_VERSION if errno says that the last frame received could not be read. */
void aj_frame_refuse_unreadable(int socket);
