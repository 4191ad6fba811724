#include "helpers/broker/flow.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/fd.h"

enum {
    /* Pipes count against a budget that all of the user's programs share, so few are made. */
    MAX_PIPES = 16,
    PIPE_BYTES = 512 * 1024,
    BUFFER_BYTES = 16384,
    ROUNDS_PER_TURN = 4,
};

static struct {
    int idle[MAX_PIPES][2];
    guint idle_count;
    guint made;
} pipes;

static gboolean borrow_pipe(AjFlow *flow)
{
    if (pipes.idle_count > 0) {
        memcpy(flow->pipe, pipes.idle[--pipes.idle_count], sizeof flow->pipe);
        return TRUE;
    }
    if (pipes.made == MAX_PIPES || pipe2(flow->pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return FALSE;
    pipes.made++;
    fcntl(flow->pipe[0], F_SETPIPE_SZ, PIPE_BYTES); /* A smaller one only takes more rounds. */
    return TRUE;
}

static void return_pipe(AjFlow *flow)
{
    if (flow->pipe[0] < 0)
        return;
    if (flow->in_pipe == 0) {
        memcpy(pipes.idle[pipes.idle_count++], flow->pipe, sizeof flow->pipe);
        flow->pipe[0] = flow->pipe[1] = -1;
        return;
    }
    /* Close a pipe that still holds bytes, so that they never reach another connection. */
    aj_fd_clear(&flow->pipe[0]);
    aj_fd_clear(&flow->pipe[1]);
    flow->in_pipe = 0;
    pipes.made--;
}

void aj_flow_init(AjFlow *flow, int from, int to, const char *name)
{
    *flow = (AjFlow){ .from = from, .to = to, .name = name, .pipe = { -1, -1 } };
}

void aj_flow_clear(AjFlow *flow)
{
    return_pipe(flow);
    g_clear_pointer(&flow->buffer, g_byte_array_unref);
    g_clear_pointer(&flow->other_name, g_free);
}

static gssize read_into_pipe(AjFlow *flow)
{
    gssize length = splice(flow->from, NULL, flow->pipe[1], NULL, PIPE_BYTES, SPLICE_F_NONBLOCK);

    flow->in_pipe = MAX(length, 0);
    if (length <= 0)
        return_pipe(flow);
    return length;
}

static void check_server_name(AjFlow *flow)
{
    gsize used;
    AjServerNameCheck verdict = aj_requests_inspect(
        &flow->requests, flow->buffer->data + flow->checked, flow->buffer->len - flow->checked,
        flow->name, &used, &flow->other_name);

    flow->checked += used;
    if (verdict == AJ_SERVER_NAME_REFUSED)
        flow->state = AJ_FLOW_REFUSED;
    else if (verdict == AJ_SERVER_NAME_INCOMPLETE)
        flow->released = MAX(flow->released, flow->checked);
    else
        flow->released = flow->buffer->len;
    if (flow->requests.next == AJ_PART_OTHER)
        flow->name = NULL;
}

void aj_flow_preload(AjFlow *flow, const void *data, gsize length)
{
    if (flow->buffer == NULL)
        flow->buffer = g_byte_array_new();
    g_byte_array_append(flow->buffer, data, length);

    if (flow->name != NULL)
        check_server_name(flow);
    else
        flow->released = flow->buffer->len;
}

static gssize read_into_buffer(AjFlow *flow)
{
    guint8 block[BUFFER_BYTES];
    gssize length = recv(flow->from, block, sizeof block, MSG_DONTWAIT);

    if (length > 0)
        aj_flow_preload(flow, block, length);
    return length;
}

static gboolean discard(AjFlow *flow)
{
    guint8 block[BUFFER_BYTES];
    gssize length = recv(flow->from, block, sizeof block, MSG_DONTWAIT);

    if (length == 0 || (length < 0 && errno != EAGAIN))
        flow->state = length == 0 ? AJ_FLOW_ENDED : AJ_FLOW_RESET;
    return FALSE;
}

/* TRUE if there is something new to write. */
static gboolean fill(AjFlow *flow)
{
    gssize length = flow->name == NULL && borrow_pipe(flow) ? read_into_pipe(flow) : 0;

    /* splice() stops at urgent data as if nothing followed, so only recv() can tell the end. */
    if (length == 0 || (length < 0 && errno == EAGAIN))
        length = read_into_buffer(flow);

    if (length == 0) {
        shutdown(flow->to, SHUT_WR);
        flow->state = AJ_FLOW_ENDED;
    } else if (length < 0 && errno != EAGAIN) {
        /* This makes the socket poll as writable only once everything is sent. */
        setsockopt(flow->to, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){ 1 }, sizeof(int));
        flow->source_failed = TRUE;
        flow->state = AJ_FLOW_WANTS_WRITE;
    }
    return length > 0 && flow->state != AJ_FLOW_REFUSED;
}

/* TRUE if nothing is left to write. */
static gboolean flush(AjFlow *flow)
{
    gssize written = 0;

    if (flow->in_pipe > 0) {
        written = splice(flow->pipe[0], NULL, flow->to, NULL, flow->in_pipe, SPLICE_F_NONBLOCK);
        flow->in_pipe -= MAX(written, 0);
    } else if (flow->sent < flow->released) {
        written = send(flow->to, flow->buffer->data + flow->sent, flow->released - flow->sent,
                       MSG_DONTWAIT);
        flow->sent += MAX(written, 0);
    }

    if (flow->in_pipe > 0 || flow->sent < flow->released) {
        /* The other direction goes on: a server may answer, and close, before it has read all. */
        flow->state = written < 0 && errno != EAGAIN ? AJ_FLOW_ENDED : AJ_FLOW_WANTS_WRITE;
        return FALSE;
    }

    return_pipe(flow);
    if (flow->name == NULL) {
        g_clear_pointer(&flow->buffer, g_byte_array_unref);
        flow->sent = flow->released = 0;
    } else if (flow->checked > 0) {
        g_byte_array_remove_range(flow->buffer, 0, flow->checked);
        flow->sent = flow->released -= flow->checked;
        flow->checked = 0;
    }
    flow->state = AJ_FLOW_WANTS_READ;
    return TRUE;
}

void aj_flow_advance(AjFlow *flow)
{
    if (flow->state != AJ_FLOW_WANTS_READ && flow->state != AJ_FLOW_WANTS_WRITE)
        return;
    for (int round = 0; !flow->source_failed && flush(flow) && round < ROUNDS_PER_TURN &&
                        (flow->discards ? discard : fill)(flow);
         round++)
        continue;
    if (flow->source_failed && poll(&(struct pollfd){ flow->to, POLLOUT, 0 }, 1, 0) != 0)
        flow->state = AJ_FLOW_RESET;
}
