#include "common/pump.h"

#include <fcntl.h>
#include <glib-unix.h>
#include <limits.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "common/fd.h"
#include "common/process.h"

enum {
    /* More than a pseudo-terminal can buffer. The limit ends a drain whose writer never stops. */
    MAX_DRAINED_BLOCKS = 256,
    BLOCK_SIZE = 16 * 1024,
    /* All that a pipe holds, so that a block ends where a write to that pipe ended. */
    PIPE_BLOCK_SIZE = 64 * 1024,
    /* A source that has been empty for this long has no more input queued behind it. */
    CAUGHT_UP_US = 500000,
};

struct AjPump {
    int from;
    int to;
    AjPumpFilter filter;
    void (*ended)(gpointer data);
    gpointer data;
    guint watch;
    gboolean watches_writer;
    gboolean source_failed;
    mode_t to_type;
    int write_failure;
    gboolean is_behind;
    gint64 caught_up;  /* when `is_behind` ends unless more input comes first, or 0 if unknown */
    const char *bytes; /* the block, or what the filter made of it */
    gsize start;
    gsize end;
    gsize block_size;
    char block[];
};

typedef enum {
    MOVED,
    NOTHING_TO_READ,
    NO_ROOM,
    ENDED,
} Progress;

/* A pipe may have other writers, and keeps only a write of up to PIPE_BUF bytes in one piece. */
static gssize write_whole_lines(int pipe, const char *bytes, gsize size)
{
    gboolean may_block = !(fcntl(pipe, F_GETFL) & O_NONBLOCK);
    gsize done = 0;

    while (done < size) {
        const char *rest = bytes + done;
        const char *last = size - done > PIPE_BUF ? memrchr(rest, '\n', PIPE_BUF) : NULL;
        gsize length = last != NULL ? (gsize)(last + 1 - rest) : size - done;

        /* Another user's pipe cannot be opened anew as non-blocking. */
        if (may_block && poll(&(struct pollfd){ pipe, POLLOUT, 0 }, 1, 0) == 0)
            break;

        gssize written = write(pipe, rest, may_block ? MIN(length, PIPE_BUF) : length);
        if (written < 0)
            return done > 0 ? (gssize)done : -1;
        done += written;
    }
    return (gssize)done;
}

static gboolean has_input(const AjPump *pump)
{
    return poll(&(struct pollfd){ pump->from, POLLIN, 0 }, 1, 0) != 0;
}

static Progress step(AjPump *pump)
{
    if (pump->start == pump->end) {
        gssize length = read(pump->from, pump->block, pump->block_size);

        pump->source_failed = length < 0 && errno != EAGAIN && errno != EINTR;
        if (length <= 0)
            return length < 0 && !pump->source_failed ? NOTHING_TO_READ : ENDED;
        pump->is_behind &= pump->caught_up == 0 || g_get_monotonic_time() < pump->caught_up;
        pump->start = 0;
        pump->end = length;
        pump->bytes =
            pump->filter == NULL ? pump->block : pump->filter(pump->block, &pump->end, pump->data);
    }

    const char *rest = pump->bytes + pump->start;
    gsize size = pump->end - pump->start;
    gssize written = S_ISSOCK(pump->to_type)   ? send(pump->to, rest, size, MSG_DONTWAIT)
                     : S_ISFIFO(pump->to_type) ? write_whole_lines(pump->to, rest, size)
                                               : write(pump->to, rest, size);
    if (written < 0 && errno != EAGAIN && errno != EINTR) {
        pump->write_failure = errno;
        return ENDED;
    }
    pump->start += MAX(written, 0);
    pump->is_behind |= pump->filter != NULL && pump->start < pump->end;
    if (pump->is_behind)
        pump->caught_up = has_input(pump) ? 0 : g_get_monotonic_time() + CAUGHT_UP_US;
    return pump->start == pump->end ? MOVED : NO_ROOM;
}

static gboolean on_ready(int fd, GIOCondition condition, gpointer data);

static void watch(AjPump *pump, gboolean writer)
{
    if (pump->watch != 0 && pump->watches_writer == writer)
        return;
    g_clear_handle_id(&pump->watch, g_source_remove);
    pump->watches_writer = writer;
    pump->watch =
        g_unix_fd_add(writer ? pump->to : pump->from, writer ? G_IO_OUT : G_IO_IN, on_ready, pump);
}

static gboolean on_ready(int fd, GIOCondition condition, gpointer data)
{
    AjPump *pump = data;
    Progress progress = step(pump);

    (void)fd;
    if (progress == ENDED || (progress != MOVED && (condition & (G_IO_HUP | G_IO_ERR)) &&
                              pump->watches_writer == (progress == NO_ROOM))) {
        pump->watch = 0;
        pump->ended(pump->data);
        return G_SOURCE_REMOVE;
    }
    watch(pump, progress == NO_ROOM);
    return G_SOURCE_CONTINUE;
}

AjPump *aj_pump_new(int from, int to, AjPumpFilter filter, void (*ended)(gpointer), gpointer data)
{
    struct stat status;
    mode_t to_type = fstat(to, &status) == 0 ? status.st_mode & S_IFMT : 0;
    gsize block_size = S_ISFIFO(to_type) ? PIPE_BLOCK_SIZE : BLOCK_SIZE;
    AjPump *pump = g_malloc(sizeof *pump + block_size);

    *pump = (AjPump){ .from = from, .to = to, .filter = filter, .ended = ended, .data = data };
    pump->to_type = to_type;
    pump->block_size = block_size;
    pump->is_behind = filter != NULL && has_input(pump);
    watch(pump, FALSE);
    return pump;
}

void aj_pump_free(AjPump *pump)
{
    g_clear_handle_id(&pump->watch, g_source_remove);
    g_free(pump);
}

gboolean aj_pump_drain(AjPump *pump, int patience_ms)
{
    aj_autofd int interruptions = aj_process_open_interruptions();
    struct pollfd waits[] = { { pump->to, POLLOUT, 0 }, { interruptions, POLLIN, 0 } };

    for (int blocks = 0; blocks < MAX_DRAINED_BLOCKS;) {
        Progress progress = step(pump);

        if (progress == MOVED)
            blocks++;
        else if (progress != NO_ROOM || poll(waits, G_N_ELEMENTS(waits), patience_ms) <= 0 ||
                 waits[0].revents != POLLOUT)
            return progress != NO_ROOM;
    }
    return TRUE;
}

gboolean aj_pump_is_behind(const AjPump *pump)
{
    return pump->is_behind;
}

gboolean aj_pump_source_failed(const AjPump *pump)
{
    return pump->source_failed;
}

int aj_pump_write_failure(const AjPump *pump)
{
    return pump->write_failure;
}
