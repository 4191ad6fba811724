/* One side of a connection, with or without TLS. Calls block. One thread reads, and one writes. */
#pragma once

#include <glib.h>
#include <gnutls/gnutls.h>

typedef struct {
    int fd;
    gnutls_session_t tls; /* NULL on plain HTTP */
    GMutex lock; /* held for each use of `tls`: reading a key update also changes the write state */
    char buffer[16384];
    gsize start;
    gsize end;
    gboolean ended_cleanly;
} AjStream;

gboolean aj_stream_accept_tls(AjStream *stream, gnutls_certificate_credentials_t credentials,
                              GError **error);

/* Fails unless the server's certificate is good for `host`. */
gboolean aj_stream_connect_tls(AjStream *stream, const char *host,
                               gnutls_certificate_credentials_t roots, GError **error);

/* Waits for more bytes, and appends them to the buffer. FALSE at EOF or on an error. */
gboolean aj_stream_fill(AjStream *stream);

gboolean aj_stream_write(AjStream *stream, const char *data, gsize length);

/* Shuts down writing. Unless `cleanly`, a TLS peer can tell that the stream was truncated. */
void aj_stream_finish(AjStream *stream, gboolean cleanly);

void aj_stream_close(AjStream *stream);
