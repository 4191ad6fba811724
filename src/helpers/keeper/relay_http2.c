#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "common/fd.h"
#include "helpers/keeper/exchange.h"
#include "helpers/keeper/relay.h"

enum {
    MAX_STREAMS = 100,
    /* A client that cancels streams, or sends frames, faster than they drain is cut off. */
    MAX_EXCHANGES = 4 * MAX_STREAMS,
    MAX_QUEUED_FRAMES = 10000,
    REPLY_WINDOW = 4 * 1024 * 1024,
};

typedef struct {
    AjExchanges *all;
    int index; /* AJ_CLIENT or AJ_SERVER */
    AjStream *stream;
    gboolean is_blocked; /* the socket takes no more for now */
} Side;

static ssize_t on_send(G_GNUC_UNUSED nghttp2_session *peer, const guint8 *bytes, size_t length,
                       G_GNUC_UNUSED int flags, void *data)
{
    Side *side = data;
    gssize sent = aj_stream_try_write(side->stream, bytes, length);

    side->is_blocked = sent == 0;
    /* After an error there may still be replies to read. Reading then finds the end. */
    return sent == 0 ? NGHTTP2_ERR_WOULDBLOCK : sent < 0 ? (ssize_t)length : sent;
}

static int on_begin_headers(nghttp2_session *peer, const nghttp2_frame *frame, void *data)
{
    const Side *side = data;
    gint32 id = frame->hd.stream_id;

    if (side->index != AJ_CLIENT || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    if (side->all->exchanges->len >= MAX_EXCHANGES)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    return nghttp2_session_set_stream_user_data(peer, id, aj_exchange_new(side->all, id));
}

static int on_header(nghttp2_session *peer, const nghttp2_frame *frame, const guint8 *name,
                     G_GNUC_UNUSED size_t name_length, const guint8 *value,
                     G_GNUC_UNUSED size_t value_length, G_GNUC_UNUSED guint8 flags, void *data)
{
    AjExchange *exchange = nghttp2_session_get_stream_user_data(peer, frame->hd.stream_id);

    return frame->hd.type == NGHTTP2_HEADERS && exchange != NULL &&
                   aj_exchange_add_field(exchange, ((Side *)data)->index, name, value)
               ? 0
               : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int on_data(nghttp2_session *peer, G_GNUC_UNUSED guint8 flags, gint32 id,
                   const guint8 *bytes, size_t length, void *data)
{
    AjExchange *exchange = nghttp2_session_get_stream_user_data(peer, id);

    if (exchange == NULL)
        return nghttp2_session_consume_connection(peer, length);
    return aj_exchange_add_data(exchange, ((Side *)data)->index, bytes, length)
               ? 0
               : NGHTTP2_ERR_CALLBACK_FAILURE;
}

/* Tells the client to make its next request on a new connection. */
static void send_goaway(const AjExchanges *all)
{
    nghttp2_session *client = all->peers[AJ_CLIENT];

    nghttp2_submit_goaway(client, 0, nghttp2_session_get_last_proc_stream_id(client),
                          NGHTTP2_NO_ERROR, NULL, 0);
}

static int on_frame(nghttp2_session *peer, const nghttp2_frame *frame, void *data)
{
    const Side *side = data;
    AjExchange *exchange = nghttp2_session_get_stream_user_data(peer, frame->hd.stream_id);
    gboolean ends_stream = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;

    if (frame->hd.type == NGHTTP2_GOAWAY && side->index == AJ_SERVER)
        send_goaway(side->all);
    if (exchange == NULL || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    if (frame->hd.type == NGHTTP2_HEADERS)
        aj_exchange_end_fields(exchange, side->index, ends_stream);
    if (ends_stream)
        aj_exchange_end_data(exchange, side->index);
    return 0;
}

static int on_close(nghttp2_session *peer, gint32 id, guint32 code, void *data)
{
    AjExchange *exchange = nghttp2_session_get_stream_user_data(peer, id);

    if (exchange != NULL)
        aj_exchange_close(exchange, ((Side *)data)->index, code);
    return 0;
}

static gboolean create_peer(Side *side)
{
    nghttp2_session **peer = &side->all->peers[side->index];
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;

    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
        nghttp2_session_callbacks_set_send_callback(callbacks, on_send);
        nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
        nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
        nghttp2_option_set_no_auto_window_update(options, TRUE);
        nghttp2_option_set_no_closed_streams(options, TRUE);
        nghttp2_option_set_max_send_header_block_length(options, G_MAXINT32);
        /* Real servers send values with spaces around them, and real clients accept those. */
        nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, TRUE);
        (side->index == AJ_CLIENT ? nghttp2_session_server_new2
                                  : nghttp2_session_client_new2)(peer, callbacks, side, options);
    }
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    return *peer != NULL;
}

static gboolean open_side(Side *side)
{
    static const nghttp2_settings_entry settings[AJ_SIDES][2] = {
        { { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_STREAMS },
          { NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, AJ_ADMISSION_MAX_BODY } },
        { { NGHTTP2_SETTINGS_ENABLE_PUSH, FALSE },
          { NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, REPLY_WINDOW } },
    };
    /*
     * Requests that wait for a verdict must leave room for the others. nghttp2 renews a window only
     * when half of it has been consumed.
     */
    static const gint32 windows[AJ_SIDES] = { 2 * MAX_STREAMS * AJ_ADMISSION_MAX_BODY,
                                              8 * REPLY_WINDOW };
    nghttp2_session *const *peer = &side->all->peers[side->index];

    return fcntl(side->stream->fd, F_SETFL, O_NONBLOCK) == 0 && create_peer(side) &&
           nghttp2_submit_settings(*peer, 0, settings[side->index], 2) == 0 &&
           nghttp2_session_set_local_window_size(*peer, 0, 0, windows[side->index]) == 0;
}

static void close_side(const Side *side)
{
    GPtrArray *exchanges = side->all->exchanges;

    g_clear_pointer(&side->all->peers[side->index], nghttp2_session_del);
    for (guint i = exchanges->len; i-- > 0;)
        aj_exchange_close(exchanges->pdata[i], side->index, NGHTTP2_INTERNAL_ERROR);
}

/* Reads one buffer. Returns 1 if there was one, 0 if there is none yet, and -1 at the end. */
static int receive(const Side *side)
{
    AjStream *stream = side->stream;
    gssize length = aj_stream_try_read(stream);

    if (length > 0 && nghttp2_session_mem_recv(side->all->peers[side->index],
                                               (guint8 *)stream->buffer, length) != length)
        return -1;
    return (int)MIN(length, 1);
}

/* FALSE once the side has failed, or has nothing more to do. */
static gboolean send_frames(const Side *side)
{
    nghttp2_session *peer = side->all->peers[side->index];

    return nghttp2_session_send(peer) == 0 &&
           (nghttp2_session_want_read(peer) || nghttp2_session_want_write(peer)) &&
           nghttp2_session_get_outbound_queue_size(peer) < MAX_QUEUED_FRAMES;
}

static struct pollfd watch(const Side *side, gboolean reads)
{
    nghttp2_session *peer = side->all->peers[side->index];
    gboolean writes = peer != NULL && (side->is_blocked || nghttp2_session_want_write(peer));
    short events = (short)((peer != NULL && reads ? POLLIN : 0) | (writes ? POLLOUT : 0));

    return (struct pollfd){ events != 0 ? side->stream->fd : -1, events, 0 };
}

/* FALSE once the client's side has ended. */
static gboolean take_turn(const Side *client, const Side *server)
{
    AjExchanges *all = client->all;
    int from_client = receive(client);
    /* While the client is slow, replies wait in the network and not in our memory. */
    int from_server = all->peers[AJ_SERVER] == NULL || client->is_blocked ? 0 : receive(server);

    for (guint i = 0; i < all->exchanges->len; i++)
        aj_exchange_advance(all->exchanges->pdata[i]);
    if (all->peers[AJ_SERVER] != NULL && (from_server < 0 || !send_frames(server))) {
        close_side(server);
        send_goaway(all);
    }
    if (!send_frames(client) || from_client < 0)
        return FALSE;

    struct pollfd watches[] = { watch(client, TRUE),
                                watch(server, !client->is_blocked),
                                { all->wake, POLLIN, 0 } };
    if (from_client == 0 && from_server == 0 && poll(watches, G_N_ELEMENTS(watches), -1) > 0 &&
        watches[2].revents != 0)
        eventfd_read(all->wake, &(eventfd_t){ 0 });
    return TRUE;
}

void aj_relay_http2(AjSession *session)
{
    aj_autofd int wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    g_autoptr(GPtrArray) exchanges = g_ptr_array_new();
    AjExchanges all = { session, { NULL, NULL }, exchanges, wake };
    Side client = { &all, AJ_CLIENT, &session->client, FALSE };
    Side server = { &all, AJ_SERVER, &session->server, FALSE };

    if (wake >= 0 && open_side(&client) && open_side(&server))
        while (take_turn(&client, &server))
            continue;

    close_side(&server);
    close_side(&client);
    /* Frames mark every end, so TLS need not, and waiting to send its mark could take forever. */
    aj_stream_finish(&session->client, FALSE);
}
