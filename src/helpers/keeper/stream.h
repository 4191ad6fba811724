/* One side of a connection, with or without TLS. One thread reads, and one writes. */
#pragma once

#include <glib.h>
#include <gnutls/gnutls.h>

typedef struct {
    int fd;
    gnutls_session_t tls;                   /* NULL on plain HTTP */
    gnutls_certificate_credentials_t roots; /* those that a server's certificates lead to */
    GMutex lock; /* held for each use of `tls`: reading a key update also changes the write state */
    char buffer[16384];
    gsize start;
    gsize end;
    gboolean ended_cleanly;
    gint is_finished; /* atomic */
} AjStream;

/* A set of HTTP versions, as TLS negotiates them by ALPN. */
typedef enum {
    AJ_PROTOCOL_HTTP2 = 1 << 0,
    AJ_PROTOCOL_HTTP1 = 1 << 1,
} AjProtocols;

typedef AjProtocols (*AjChooseProtocol)(AjProtocols offer, gpointer data);

/* Calls `choose` during the handshake, if the client makes an offer. */
gboolean aj_stream_accept_tls(AjStream *stream, gnutls_certificate_credentials_t credentials,
                              AjChooseProtocol choose, gpointer data, GError **error);

/* Fails unless the server's certificate is good for `host`; EHOSTUNREACH if none answers. */
gboolean aj_stream_connect_tls(AjStream *stream, const char *host, AjProtocols offer,
                               GError **error);

gboolean aj_stream_chose_http2(const AjStream *stream);

/*
 * These two need a non-blocking socket, and a single thread. They return a count of bytes, 0 if the
 * call would block, or -1 at EOF or on an error. Reading replaces the buffer. After a 0, write the
 * same bytes again.
 */
gssize aj_stream_try_read(AjStream *stream);
gssize aj_stream_try_write(AjStream *stream, const void *data, gsize length);

/* Waits for more bytes, and appends them to the buffer. FALSE at EOF or on an error. */
gboolean aj_stream_fill(AjStream *stream);

gboolean aj_stream_write(AjStream *stream, const char *data, gsize length);

/* Shuts down writing. Unless `cleanly`, a TLS peer can tell that the stream was truncated. */
void aj_stream_finish(AjStream *stream, gboolean cleanly);

/* After the end of a stream from the broker: whether the server reset its connection. */
gboolean aj_stream_was_reset(AjStream *stream);

/* Waits until all is sent, and ends reading. The close of an unfinished stream is then a reset. */
void aj_stream_abort(AjStream *stream);

void aj_stream_close(AjStream *stream);
