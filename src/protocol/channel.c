#include "protocol/channel.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/fd.h"
#include "protocol/message.h"

enum {
    /* A peer this far behind is stuck or hostile. */
    QUEUE_LIMIT = 32768,
    MESSAGES_PER_TURN = 32,
};

typedef struct {
    void *message;
    int fd;
} Queued;

struct AjChannel {
    int socket;
    const AjChannelClass *class;
    gpointer data;
    guint read_watch;
    guint write_watch;
    GQueue queue;
};

static void queued_free(gpointer data)
{
    Queued *queued = data;

    aj_fd_clear(&queued->fd);
    g_free(queued->message);
    g_free(queued);
}

/* TRUE if the queue is now empty. On failure, shuts the socket so that on_readable() ends it. */
static gboolean flush(AjChannel *channel)
{
    const Queued *next;

    while ((next = g_queue_peek_head(&channel->queue)) != NULL) {
        if (!aj_message_send(channel->socket, next->message, channel->class->message_size, next->fd,
                             MSG_DONTWAIT)) {
            if (errno == EAGAIN && channel->queue.length < QUEUE_LIMIT)
                return FALSE;
            shutdown(channel->socket, SHUT_RDWR);
        }
        queued_free(g_queue_pop_head(&channel->queue));
    }
    return TRUE;
}

static gboolean on_writable(int socket, GIOCondition condition, gpointer data)
{
    AjChannel *channel = data;

    (void)socket, (void)condition;
    if (!flush(channel))
        return G_SOURCE_CONTINUE;
    channel->write_watch = 0;
    return G_SOURCE_REMOVE;
}

static gboolean on_readable(int socket, GIOCondition condition, gpointer data)
{
    AjChannel *channel = data;
    g_autofree void *message = g_malloc(channel->class->message_size);

    (void)condition;
    for (int i = 0; i < MESSAGES_PER_TURN; i++) {
        int fd;

        if (aj_message_receive(socket, message, channel->class->message_size, &fd, MSG_DONTWAIT)) {
            channel->class->received(message, fd, channel->data);
        } else if (errno == EAGAIN) {
            break;
        } else {
            channel->read_watch = 0;
            channel->class->closed(channel->data);
            return G_SOURCE_REMOVE;
        }
    }
    return G_SOURCE_CONTINUE;
}

AjChannel *aj_channel_new(int socket, const AjChannelClass *class, gpointer data)
{
    AjChannel *channel = g_new(AjChannel, 1);

    *channel = (AjChannel){ .socket = socket, .class = class, .data = data };
    channel->read_watch = aj_fd_watch(socket, G_IO_IN, on_readable, channel);
    return channel;
}

void aj_channel_free(AjChannel *channel)
{
    g_clear_handle_id(&channel->read_watch, g_source_remove);
    g_clear_handle_id(&channel->write_watch, g_source_remove);
    g_queue_clear_full(&channel->queue, queued_free);
    aj_fd_clear(&channel->socket);
    g_free(channel);
}

void aj_channel_send(AjChannel *channel, const void *message, int fd)
{
    Queued *queued = g_new(Queued, 1);

    *queued = (Queued){ g_memdup2(message, channel->class->message_size), fd };
    g_queue_push_tail(&channel->queue, queued);
    if (!flush(channel) && channel->write_watch == 0)
        channel->write_watch = aj_fd_watch(channel->socket, G_IO_OUT, on_writable, channel);
}

gboolean aj_channel_await(AjChannel *channel, int timeout_ms)
{
    struct pollfd wait = { channel->socket, flush(channel) ? POLLIN : POLLIN | POLLOUT, 0 };
    guint watch = channel->read_watch;

    if (TEMP_FAILURE_RETRY(poll(&wait, 1, timeout_ms)) <= 0)
        return FALSE;
    if (on_readable(channel->socket, G_IO_IN, channel) == G_SOURCE_REMOVE)
        g_source_remove(watch);
    return TRUE;
}
