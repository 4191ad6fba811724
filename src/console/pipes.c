#include "console/pipes.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/pump.h"

enum {
    STALL_MS = 500,
};

typedef struct {
    AjPipes *pipes;
    int from;
    int to;
    AjPump *pump;
    GString *captured;
} Output;

typedef struct {
    int from;
    int to;
    guint watch;
    gboolean is_pipe;
    gssize offered; /* the size of the block in the command's pipe; it is still in a source pipe */
} Input;

struct AjPipes {
    Input input;
    Output outputs[2];
    AjCapture *capture;
    int null;
    GError *failure;
};

static void note_failure(AjPipes *pipes, int errnum, const char *what)
{
    if (pipes->failure == NULL)
        aj_error_set(&pipes->failure, errnum, "cannot %s", what);
}

/* The command has read the block, but for its last `unread` bytes. */
static void settle_block(AjPipes *pipes, gssize unread)
{
    Input *input = &pipes->input;

    if (!input->is_pipe && unread > 0)
        lseek(input->from, -unread, SEEK_CUR);
    else if (input->is_pipe && unread < input->offered)
        splice(input->from, NULL, pipes->null, NULL, input->offered - unread, SPLICE_F_NONBLOCK);
    input->offered = 0;
}

/* In `while read line; do agentjail exec …; done`, the rest of the input is the loop's. */
static void end_input(AjPipes *pipes)
{
    Input *input = &pipes->input;
    int unread = 0;

    /* The jail can write to its own pipe, and must not rewind the caller's file that way. */
    if (input->offered > 0 && ioctl(input->to, FIONREAD, &unread) == 0)
        settle_block(pipes, MIN(unread, input->offered));
    g_clear_handle_id(&input->watch, g_source_remove);
    aj_fd_clear(&input->from);
    aj_fd_clear(&input->to);
}

/* Returns the number of bytes, as read() does. The command's pipe has room for a block. */
static gssize offer_block(AjPipes *pipes)
{
    Input *input = &pipes->input;
    char block[PIPE_BUF];

    if (input->is_pipe)
        return input->offered = tee(input->from, input->to, sizeof block, SPLICE_F_NONBLOCK);

    gssize length = input->offered = read(input->from, block, sizeof block);
    if (length <= 0 || write(input->to, block, length) == length)
        return length;
    /* The command has closed its input. */
    settle_block(pipes, length);
    return 0;
}

static gboolean on_input(int from, GIOCondition condition, gpointer data);

static gboolean on_room(int to, GIOCondition condition, gpointer data)
{
    AjPipes *pipes = data;

    (void)to;
    pipes->input.watch = 0;
    if (condition != G_IO_OUT) {
        end_input(pipes);
        return G_SOURCE_REMOVE;
    }
    settle_block(pipes, 0);
    pipes->input.watch = g_unix_fd_add(pipes->input.from, G_IO_IN, on_input, pipes);
    return G_SOURCE_REMOVE;
}

static gboolean on_input(int from, GIOCondition condition, gpointer data)
{
    AjPipes *pipes = data;
    gssize length = offer_block(pipes);

    (void)from;
    (void)condition;
    pipes->input.watch = 0;
    if (length > 0 || (length < 0 && errno == EAGAIN)) {
        pipes->input.watch = g_unix_fd_add(pipes->input.to, G_IO_OUT, on_room, pipes);
        return G_SOURCE_REMOVE;
    }
    /* nohup(1) leaves standard input open only for writing. */
    if (length < 0 && errno != EPIPE && errno != EBADF)
        note_failure(pipes, errno, "read standard input");
    end_input(pipes);
    return G_SOURCE_REMOVE;
}

/* Our end does not block. `ours` is 0 for the reading end. */
static gboolean make_pipe(int ours, int *own, int *theirs)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return FALSE;
    *own = ends[ours];
    *theirs = ends[!ours];
    return fcntl(*own, F_SETFL, O_NONBLOCK) == 0;
}

static gboolean begin_input(AjPipes *pipes, int *theirs)
{
    Input *input = &pipes->input;
    struct stat status;

    input->from = fcntl(isatty(STDIN_FILENO) ? pipes->null : STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    if (input->from < 0 || fstat(input->from, &status) < 0 || !make_pipe(1, &input->to, theirs))
        return FALSE;

    /* A pipe of one block has room only when the command has read all that was offered. */
    input->is_pipe = S_ISFIFO(status.st_mode);
    input->watch = g_unix_fd_add(input->from, G_IO_IN, on_input, pipes);
    return fcntl(input->to, F_SETPIPE_SZ, PIPE_BUF) >= 0;
}

static void check_written(const Output *output)
{
    int failure = aj_pump_write_failure(output->pump);

    /* If the reader has gone, the command learns that from its own pipe. */
    if (failure != 0 && failure != EPIPE && failure != ECONNRESET)
        note_failure(output->pipes, failure, "write the command's output");
}

static void end_output(gpointer data)
{
    Output *output = data;

    if (output->pump != NULL)
        check_written(output);
    g_clear_pointer(&output->pump, aj_pump_free);
    aj_fd_clear(&output->from);
    aj_fd_clear(&output->to);
}

static const char *capture_block(char *block, gsize *length, gpointer data)
{
    Output *output = data;
    gsize room = AJ_MAX_CAPTURED - output->captured->len;

    output->pipes->capture->is_truncated |= *length > room;
    g_string_append_len(output->captured, block, (gssize)MIN(*length, room));
    return block;
}

/* Opens a pipe anew, so that O_NONBLOCK does not affect the others who write to it. */
static int reopen(int fd)
{
    g_autofree char *path = aj_fd_path(fd);
    struct stat status;
    int own = fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode)
                  ? open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC)
                  : -1;

    return own >= 0 ? own : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

static gboolean begin_output(AjPipes *pipes, int stream, int *theirs)
{
    Output *output = &pipes->outputs[stream - 1];

    output->captured = pipes->capture == NULL ? NULL : pipes->capture->streams[stream - 1];
    output->to = reopen(pipes->capture == NULL ? stream : pipes->null);
    if (output->to < 0 || !make_pipe(0, &output->from, theirs))
        return FALSE;
    output->pump = aj_pump_new(output->from, output->to,
                               pipes->capture == NULL ? NULL : capture_block, end_output, output);
    return TRUE;
}

/* After 2>&1, one pipe keeps the two streams in order. */
static gboolean outputs_are_one(void)
{
    struct stat out;
    struct stat err;

    return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
           out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}

AjPipes *aj_pipes_new(const gboolean is_terminal[3], AjCapture *capture, int theirs[3],
                      GError **error)
{
    AjPipes *pipes = g_new(AjPipes, 1);

    *pipes = (AjPipes){
        .input = { .from = -1, .to = -1 },
        .outputs = { { pipes, .from = -1, .to = -1 }, { pipes, .from = -1, .to = -1 } },
        .capture = capture,
        .null = open("/dev/null", O_RDWR | O_CLOEXEC),
    };
    if (pipes->null >= 0 && (is_terminal[0] || begin_input(pipes, &theirs[0])) &&
        (is_terminal[1] || begin_output(pipes, STDOUT_FILENO, &theirs[1])) &&
        (is_terminal[2] || (capture == NULL && outputs_are_one()
                                ? (theirs[2] = fcntl(theirs[1], F_DUPFD_CLOEXEC, 0)) >= 0
                                : begin_output(pipes, STDERR_FILENO, &theirs[2]))))
        return pipes;

    aj_fail_errno(error, "cannot make pipes for the command");
    aj_pipes_free(pipes);
    return NULL;
}

int aj_pipes_output(const AjPipes *pipes, int stream)
{
    return pipes->outputs[stream - 1].from;
}

gboolean aj_pipes_finish(AjPipes *pipes, gboolean in_haste, GError **error)
{
    end_input(pipes);
    for (Output *output = pipes->outputs; output < pipes->outputs + 2; output++) {
        if (output->pump != NULL) {
            aj_pump_drain(output->pump, in_haste ? STALL_MS : -1);
            check_written(output);
        }
    }
    if (pipes->failure == NULL)
        return TRUE;
    g_propagate_error(error, g_steal_pointer(&pipes->failure));
    return FALSE;
}

void aj_pipes_free(AjPipes *pipes)
{
    end_input(pipes);
    end_output(&pipes->outputs[0]);
    end_output(&pipes->outputs[1]);
    aj_fd_clear(&pipes->null);
    g_clear_error(&pipes->failure);
    g_free(pipes);
}
