#include "helpers/keeper/stream.h"

#include <fcntl.h>
#include <gnutls/x509.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/socket.h"
#include "helpers/keeper/trust.h"

enum {
    ALPN_EXTENSION = 16,
    MAX_CHAIN = 16, /* GnuTLS refuses a longer one */
};

typedef struct {
    gnutls_session_t tls;
    AjChooseProtocol choose;
    gpointer data;
} Chooser;

typedef struct {
    gnutls_certificate_credentials_t roots;
    const char *host;
} Verifier;

/* In the order of the bits of AjProtocols. */
static const gnutls_datum_t protocol_names[] = { { (guint8 *)"h2", 2 },
                                                 { (guint8 *)"http/1.1", 8 } };

static int set_protocols(gnutls_session_t tls, AjProtocols protocols)
{
    gnutls_datum_t names[G_N_ELEMENTS(protocol_names)];
    unsigned count = 0;

    for (gsize i = 0; i < G_N_ELEMENTS(names); i++)
        if (protocols >> i & 1)
            names[count++] = protocol_names[i];
    return gnutls_alpn_set_protocols(tls, names, count, 0);
}

static AjProtocols parse_protocol(const guint8 *name, gsize length)
{
    for (gsize i = 0; i < G_N_ELEMENTS(protocol_names); i++)
        if (length == protocol_names[i].size && memcmp(name, protocol_names[i].data, length) == 0)
            return 1 << i;
    return 0;
}

static int on_extension(void *data, unsigned type, const guint8 *bytes, unsigned size)
{
    const Chooser *chooser = data;
    AjProtocols offer = 0;

    if (type != ALPN_EXTENSION)
        return 0;
    /* Two bytes give the list's length, and one byte each name's. */
    for (unsigned at = 2; at < size && bytes[at] < size - at; at += 1 + bytes[at])
        offer |= parse_protocol(bytes + at + 1, bytes[at]);
    return set_protocols(chooser->tls, chooser->choose(offer, chooser->data));
}

/* GnuTLS has no call that shows the client's offer before it chooses. */
static int on_client_hello(gnutls_session_t tls, G_GNUC_UNUSED unsigned type,
                           G_GNUC_UNUSED unsigned when, G_GNUC_UNUSED unsigned incoming,
                           const gnutls_datum_t *hello)
{
    int result = gnutls_ext_raw_parse(gnutls_session_get_ptr(tls), on_extension, hello,
                                      GNUTLS_EXT_RAW_FLAG_TLS_CLIENT_HELLO);

    /* A hello need not have extensions. */
    return result == GNUTLS_E_REQUESTED_DATA_NOT_AVAILABLE ? 0 : result;
}

static int begin_tls(AjStream *stream, unsigned role, gnutls_certificate_credentials_t credentials)
{
    int result = gnutls_init(&stream->tls, role);

    if (result >= 0)
        result =
            gnutls_set_default_priority_append(stream->tls, "-VERS-TLS1.0:-VERS-TLS1.1", NULL, 0);
    if (result >= 0)
        result = gnutls_credentials_set(stream->tls, GNUTLS_CRD_CERTIFICATE, credentials);
    return result;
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
                              AjChooseProtocol choose, gpointer data, GError **error)
{
    int result = begin_tls(stream, GNUTLS_SERVER, credentials);
    Chooser chooser = { stream->tls, choose, data };

    if (result >= 0) {
        gnutls_session_set_ptr(stream->tls, &chooser);
        gnutls_handshake_set_hook_function(stream->tls, GNUTLS_HANDSHAKE_CLIENT_HELLO,
                                           GNUTLS_HOOK_PRE, on_client_hello);
        result = handshake(stream);
        gnutls_handshake_set_hook_function(stream->tls, GNUTLS_HANDSHAKE_ANY, GNUTLS_HOOK_PRE,
                                           NULL);
    }
    if (result == GNUTLS_E_FATAL_ALERT_RECEIVED)
        return aj_fail(error, "a program did not trust the keeper's certificate; have it read "
                              "$SSL_CERT_FILE");
    return result >= 0;
}

static int verify_server(gnutls_session_t tls)
{
    const Verifier *verifier = gnutls_session_get_ptr(tls);
    gnutls_typed_vdata_st wanted[] = {
        { GNUTLS_DT_KEY_PURPOSE_OID, (guint8 *)GNUTLS_KP_TLS_WWW_SERVER, 0 },
        { GNUTLS_DT_DNS_HOSTNAME, (guint8 *)verifier->host, 0 },
    };
    unsigned length = 0;
    unsigned status = 0;
    const gnutls_datum_t *chain = gnutls_certificate_get_peers(tls, &length);

    for (unsigned i = 0; chain != NULL && i < MIN(length, MAX_CHAIN); i++)
        aj_trust_add_roots(verifier->roots, verifier->host, &chain[i]);
    return gnutls_certificate_verify_peers(tls, wanted, G_N_ELEMENTS(wanted), &status) >= 0 &&
                   status == 0
               ? 0
               : GNUTLS_E_CERTIFICATE_VERIFICATION_ERROR;
}

gboolean aj_stream_connect_tls(AjStream *stream, const char *host, AjProtocols offer,
                               GError **error)
{
    int result = gnutls_certificate_allocate_credentials(&stream->roots);
    Verifier verifier = { stream->roots, host };

    if (result >= 0)
        result = begin_tls(stream, GNUTLS_CLIENT | GNUTLS_NO_TICKETS, stream->roots);
    if (result >= 0)
        result = set_protocols(stream->tls, offer);
    if (result >= 0 && !g_hostname_is_ip_address(host))
        result = gnutls_server_name_set(stream->tls, GNUTLS_NAME_DNS, host, strlen(host));
    if (result >= 0) {
        gnutls_session_set_ptr(stream->tls, &verifier);
        gnutls_session_set_verify_function(stream->tls, verify_server);
        result = handshake(stream);
        /* GnuTLS keeps a pointer to `verifier`. That is safe, since we never handshake again. */
    }

    if (result == GNUTLS_E_CERTIFICATE_VERIFICATION_ERROR)
        return aj_fail(error, "the server's certificate is not trusted; if a company's CA signed "
                              "it, name that in SSL_CERT_FILE");
    if (result == GNUTLS_E_PUSH_ERROR || result == GNUTLS_E_PULL_ERROR ||
        result == GNUTLS_E_PREMATURE_TERMINATION || result == GNUTLS_E_TIMEDOUT) {
        g_set_error(error, AJ_ERROR, EHOSTUNREACH, "%s could not be reached; see agentjail log",
                    host);
        return FALSE;
    }
    return result >= 0 || aj_fail(error, "TLS with the server failed: %s", gnutls_strerror(result));
}

gboolean aj_stream_chose_http2(const AjStream *stream)
{
    gnutls_datum_t name;

    return gnutls_alpn_get_selected_protocol(stream->tls, &name) >= 0 &&
           parse_protocol(name.data, name.size) == AJ_PROTOCOL_HTTP2;
}

static gssize count_or_status(const AjStream *stream, gssize result)
{
    gboolean would_block = stream->tls != NULL
                               ? result == GNUTLS_E_AGAIN || result == GNUTLS_E_INTERRUPTED
                               : result < 0 && (errno == EAGAIN || errno == EINTR);

    return result > 0 ? result : would_block ? 0 : -1;
}

gssize aj_stream_try_read(AjStream *stream)
{
    return count_or_status(
        stream, stream->tls != NULL
                    ? gnutls_record_recv(stream->tls, stream->buffer, sizeof stream->buffer)
                    : recv(stream->fd, stream->buffer, sizeof stream->buffer, 0));
}

gssize aj_stream_try_write(AjStream *stream, const void *data, gsize length)
{
    return count_or_status(stream, stream->tls != NULL
                                       ? gnutls_record_send(stream->tls, data, length)
                                       : write(stream->fd, data, length));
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
    g_atomic_int_set(&stream->is_finished, TRUE);
    aj_socket_set_abortive(stream->fd, FALSE);
    shutdown(stream->fd, SHUT_WR);
}

gboolean aj_stream_was_reset(AjStream *stream)
{
    /*
     * A Unix socket has no reset. The broker passes on a clean end by shutting down one direction,
     * and a reset by closing. Once we have shut down the other direction, the two look the same.
     */
    return !(stream->tls != NULL && stream->ended_cleanly) &&
           poll(&(struct pollfd){ stream->fd, 0, 0 }, 1, 0) > 0 &&
           !g_atomic_int_get(&stream->is_finished);
}

void aj_stream_abort(AjStream *stream)
{
    /* This makes the socket poll as writable only once everything is sent. */
    setsockopt(stream->fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){ 1 }, sizeof(int));
    poll(&(struct pollfd){ stream->fd, POLLOUT, 0 }, 1, -1);
    shutdown(stream->fd, SHUT_RD);
}

void aj_stream_close(AjStream *stream)
{
    g_clear_pointer(&stream->tls, gnutls_deinit);
    g_clear_pointer(&stream->roots, gnutls_certificate_free_credentials);
    aj_fd_clear(&stream->fd);
}
