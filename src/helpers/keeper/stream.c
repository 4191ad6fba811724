#include "helpers/keeper/stream.h"

#include <fcntl.h>
#include <gnutls/x509.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"

static int begin_tls(AjStream *stream, unsigned role, gnutls_certificate_credentials_t credentials)
{
    static const gnutls_datum_t protocol = { (guint8 *)"http/1.1", 8 };
    int result = gnutls_init(&stream->tls, role);

    if (result >= 0)
        result =
            gnutls_set_default_priority_append(stream->tls, "-VERS-TLS1.0:-VERS-TLS1.1", NULL, 0);
    if (result >= 0)
        result = gnutls_credentials_set(stream->tls, GNUTLS_CRD_CERTIFICATE, credentials);
    return result < 0 ? result : gnutls_alpn_set_protocols(stream->tls, &protocol, 1, 0);
}

static int handshake(AjStream *stream)
{
    int result;

    gnutls_transport_set_int(stream->tls, stream->fd);
    gnutls_handshake_set_timeout(stream->tls, GNUTLS_DEFAULT_HANDSHAKE_TIMEOUT);
    do
        result = gnutls_handshake(stream->tls);
    while (result < 0 && !gnutls_error_is_fatal(result));

    /* From here on the socket must not block, since GnuTLS is called with the lock held. */
    return result >= 0 && fcntl(stream->fd, F_SETFL, O_NONBLOCK) < 0 ? GNUTLS_E_PUSH_ERROR : result;
}

gboolean aj_stream_accept_tls(AjStream *stream, gnutls_certificate_credentials_t credentials,
                              GError **error)
{
    int result = begin_tls(stream, GNUTLS_SERVER, credentials);

    if (result >= 0)
        result = handshake(stream);
    if (result == GNUTLS_E_FATAL_ALERT_RECEIVED)
        return aj_fail(error, "a program did not trust the keeper's certificate; have it read "
                              "$SSL_CERT_FILE");
    return result >= 0;
}

gboolean aj_stream_connect_tls(AjStream *stream, const char *host,
                               gnutls_certificate_credentials_t roots, GError **error)
{
    static gnutls_typed_vdata_st purpose = { GNUTLS_DT_KEY_PURPOSE_OID,
                                             (guint8 *)GNUTLS_KP_TLS_WWW_SERVER, 0 };
    gnutls_typed_vdata_st wanted[] = { purpose, { GNUTLS_DT_DNS_HOSTNAME, (guint8 *)host, 0 } };
    int result = begin_tls(stream, GNUTLS_CLIENT | GNUTLS_NO_TICKETS, roots);

    if (result >= 0)
        result = gnutls_server_name_set(stream->tls, GNUTLS_NAME_DNS, host, strlen(host));
    if (result >= 0) {
        gnutls_session_set_verify_cert2(stream->tls, wanted, G_N_ELEMENTS(wanted), 0);
        result = handshake(stream);
        /* GnuTLS keeps a pointer to `wanted`. That is safe, since we never handshake again. */
    }

    if (result == GNUTLS_E_CERTIFICATE_VERIFICATION_ERROR)
        return aj_fail(error, "the server's certificate is not trusted; if a company's CA signed "
                              "it, name that in SSL_CERT_FILE");
    return result >= 0 || aj_fail(error, "the server was not reached (%s); see agentjail log",
                                  gnutls_strerror(result));
}

/* Unlocks after a GnuTLS call. If the call would block, waits for `event` and returns TRUE. */
static gboolean must_repeat(AjStream *stream, gssize result, short event)
{
    g_mutex_unlock(&stream->lock);
    return (result == GNUTLS_E_AGAIN || result == GNUTLS_E_INTERRUPTED) &&
           TEMP_FAILURE_RETRY(poll(&(struct pollfd){ stream->fd, event, 0 }, 1, -1)) > 0;
}

gboolean aj_stream_fill(AjStream *stream)
{
    gssize length;

    if (stream->start == stream->end)
        stream->start = stream->end = 0;

    char *space = stream->buffer + stream->end;
    gsize room = sizeof stream->buffer - stream->end;
    if (stream->tls == NULL)
        length = TEMP_FAILURE_RETRY(recv(stream->fd, space, room, 0));
    else
        do {
            g_mutex_lock(&stream->lock);
            length = gnutls_record_recv(stream->tls, space, room);
        } while (must_repeat(stream, length, POLLIN));

    stream->ended_cleanly = length == 0;
    stream->end += MAX(length, 0);
    return length > 0;
}

gboolean aj_stream_write(AjStream *stream, const char *data, gsize length)
{
    if (stream->tls == NULL)
        return aj_fd_write_all(stream->fd, data, length);

    for (gssize sent; length > 0; data += sent, length -= sent) {
        do {
            g_mutex_lock(&stream->lock);
            sent = gnutls_record_send(stream->tls, data, length);
        } while (must_repeat(stream, sent, POLLOUT));
        if (sent < 0)
            return FALSE;
    }
    return TRUE;
}

void aj_stream_finish(AjStream *stream, gboolean cleanly)
{
    if (cleanly && stream->tls != NULL)
        do
            g_mutex_lock(&stream->lock);
        while (must_repeat(stream, gnutls_bye(stream->tls, GNUTLS_SHUT_WR), POLLOUT));
    shutdown(stream->fd, SHUT_WR);
}

void aj_stream_close(AjStream *stream)
{
    g_clear_pointer(&stream->tls, gnutls_deinit);
    aj_fd_clear(&stream->fd);
}
