#include "console/pipes.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/pump.h"

enum {
    STALL_MS = 500,
    BLOCK_SIZE = 64 * 1024,
    MAX_GROWN_SIZE = 1024 * 1024,
    /* poll() cannot wait until a pipe is empty, but the kernel can signal each read from it. */
    READ_SIGNAL = SIGURG,
};

typedef struct {
    AjPipes *pipes;
    int from;
    int to;
    AjPump *pump;
    guint close_watch;
    GString *captured;
} Output;

typedef struct {
    int from;
    int to;
    int reads;   /* a signalfd for READ_SIGNAL */
    guint watch; /* of `reads` while anything is offered, and otherwise of `from` */
    guint close_watch;
    gboolean is_pipe;
    gssize offered; /* what is in the command's pipe; a source that is a pipe still has it too */
} Input;

struct AjPipes {
    Input input;
    Output outputs[2];
    AjCapture *capture;
    int null;
    GError *failure;
};

static gboolean is_pipe(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode);
}

static short poll_now(int fd, short events)
{
    struct pollfd wait = { fd, events, 0 };

    poll(&wait, 1, 0);
    return wait.revents;
}

static void note_failure(AjPipes *pipes, int errnum, const char *what)
{
    if (pipes->failure == NULL)
        aj_error_set(&pipes->failure, errnum, "cannot %s", what);
}

/* Takes from a source pipe what the command has read of its copy. */
static void note_reads(AjPipes *pipes)
{
    Input *input = &pipes->input;
    int unread = 0;

    /* The jail can write to its own pipe, and must not rewind the caller's file that way. */
    if (input->offered == 0 || ioctl(input->to, FIONREAD, &unread) < 0 || unread >= input->offered)
        return;
    if (input->is_pipe)
        splice(input->from, NULL, pipes->null, NULL, input->offered - unread, SPLICE_F_NONBLOCK);
    input->offered = unread;
}

/* In `while read line; do agentjail …; done`, the rest of the input is the loop's. */
static void end_input(AjPipes *pipes)
{
    Input *input = &pipes->input;

    note_reads(pipes);
    if (!input->is_pipe && input->offered > 0)
        lseek(input->from, -input->offered, SEEK_CUR);
    input->offered = 0;
    g_clear_handle_id(&input->watch, g_source_remove);
    g_clear_handle_id(&input->close_watch, g_source_remove);
    aj_fd_clear(&input->from);
    aj_fd_clear(&input->to);
    aj_fd_clear(&input->reads);
}

/* Fills the command's empty pipe. Returns the number of bytes, as read() does. */
static gssize copy_input(const Input *input)
{
    char block[BLOCK_SIZE];

    if (input->is_pipe)
        return tee(input->from, input->to, G_MAXINT, SPLICE_F_NONBLOCK);

    gsize room = fcntl(input->to, F_GETPIPE_SZ);
    gssize length = read(input->from, block, MIN(room, sizeof block));
    if (length <= 0)
        return length;

    gssize written = write(input->to, block, length);
    written = MAX(written, 0);
    if (written < length)
        lseek(input->from, written - length, SEEK_CUR);
    return written;
}

static gboolean on_input(int from, GIOCondition condition, gpointer data);

static gboolean on_read(int reads, GIOCondition condition, gpointer data)
{
    AjPipes *pipes = data;
    struct signalfd_siginfo info;

    (void)condition;
    if (read(reads, &info, sizeof info) > 0)
        note_reads(pipes);
    if (pipes->input.offered > 0)
        return G_SOURCE_CONTINUE;
    pipes->input.watch = g_unix_fd_add(pipes->input.from, G_IO_IN, on_input, pipes);
    return G_SOURCE_REMOVE;
}

static void offer_input(AjPipes *pipes)
{
    Input *input = &pipes->input;
    gssize length = copy_input(input);

    if (length > 0) {
        input->offered = length;
        input->watch = g_unix_fd_add(input->reads, G_IO_IN, on_read, pipes);
    } else if (length < 0 && errno == EAGAIN &&
               (!input->is_pipe || poll_now(input->to, POLLOUT) != 0)) {
        input->watch = g_unix_fd_add(input->from, G_IO_IN, on_input, pipes);
    } else if (length < 0 && errno == EAGAIN) {
        /* The jail has filled its own pipe. */
        input->watch = g_unix_fd_add(input->to, G_IO_OUT, on_input, pipes);
    } else {
        /* nohup(1) leaves standard input open only for writing. */
        if (length < 0 && errno != EPIPE && errno != EBADF)
            note_failure(pipes, errno, "read standard input");
        end_input(pipes);
    }
}

static gboolean on_input(int from, GIOCondition condition, gpointer data)
{
    AjPipes *pipes = data;

    (void)from;
    (void)condition;
    pipes->input.watch = 0;
    offer_input(pipes);
    return G_SOURCE_REMOVE;
}

static gboolean on_input_closed(int to, GIOCondition condition, gpointer pipes)
{
    (void)to;
    (void)condition;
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
    sigset_t signals;

    input->from = fcntl(isatty(STDIN_FILENO) ? pipes->null : STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    if (input->from < 0 || !make_pipe(1, &input->to, theirs))
        return FALSE;

    input->is_pipe = is_pipe(input->from);
    input->close_watch = g_unix_fd_add(input->to, G_IO_ERR, on_input_closed, pipes);
    sigemptyset(&signals);
    sigaddset(&signals, READ_SIGNAL);
    return (input->reads = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)) >= 0 &&
           fcntl(input->to, F_SETSIG, READ_SIGNAL) == 0 &&
           fcntl(input->to, F_SETOWN, getpid()) == 0 &&
           fcntl(input->to, F_SETFL, O_NONBLOCK | O_ASYNC) == 0;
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
    g_clear_handle_id(&output->close_watch, g_source_remove);
    aj_fd_clear(&output->from);
    aj_fd_clear(&output->to);
}

static gboolean on_reader_gone(int to, GIOCondition condition, gpointer output)
{
    (void)to;
    (void)condition;
    end_output(output);
    return G_SOURCE_REMOVE;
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
    int own = is_pipe(fd) && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY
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
    if (!is_pipe(output->to))
        return TRUE;

    /* The command's very next write must fail once the reader has gone. */
    output->close_watch = g_unix_fd_add(output->to, G_IO_ERR, on_reader_gone, output);
    if (poll_now(output->to, 0) != 0)
        end_output(output);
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

AjPipes *aj_pipes_new(const gboolean is_direct[3], AjCapture *capture, int theirs[3],
                      GError **error)
{
    AjPipes *pipes = g_new(AjPipes, 1);

    *pipes = (AjPipes){
        .input = { .from = -1, .to = -1, .reads = -1 },
        .outputs = { { pipes, .from = -1, .to = -1 }, { pipes, .from = -1, .to = -1 } },
        .capture = capture,
        .null = open("/dev/null", O_RDWR | O_CLOEXEC),
    };
    if (pipes->null >= 0 && (is_direct[0] || begin_input(pipes, &theirs[0])) &&
        (is_direct[1] || begin_output(pipes, STDOUT_FILENO, &theirs[1])) &&
        (is_direct[2] || (capture == NULL && outputs_are_one()
                              ? (theirs[2] = fcntl(theirs[1], F_DUPFD_CLOEXEC, 0)) >= 0
                              : begin_output(pipes, STDERR_FILENO, &theirs[2]))))
        return pipes;

    aj_fail_errno(error, "cannot make pipes for the command");
    aj_pipes_free(pipes);
    return NULL;
}

gboolean aj_pipes_is_two_way(int stream)
{
    g_autofree char *path = aj_fd_path(stream);
    struct stat status;

    /* The owner of a pipe can change its permissions. */
    return fstat(stream, &status) == 0 && S_ISFIFO(status.st_mode) &&
           (status.st_uid == geteuid() || access(path, stream == STDIN_FILENO ? W_OK : R_OK) == 0);
}

void aj_pipes_start(AjPipes *pipes)
{
    Input *input = &pipes->input;
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, READ_SIGNAL);
    sigaddset(&signals, SIGPIPE);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    /* At once, for a command that first looks whether it has any input. */
    if (input->is_pipe)
        offer_input(pipes);
    else if (input->from >= 0)
        input->watch = g_unix_fd_add(input->from, G_IO_IN, on_input, pipes);
}

int aj_pipes_output(const AjPipes *pipes, int stream)
{
    return pipes->outputs[stream - 1].from;
}

static void finish_output(Output *output, gboolean in_haste)
{
    gboolean is_done = aj_pump_drain(output->pump, 0);

    /* The command's writes have succeeded, so its caller may wait for our exit before it reads. */
    for (int size = fcntl(output->to, F_GETPIPE_SZ);
         !is_done && size > 0 && size <= MAX_GROWN_SIZE / 2;) {
        size = fcntl(output->to, F_SETPIPE_SZ, 2 * size);
        is_done = aj_pump_drain(output->pump, 0);
    }
    if (!is_done && !aj_pump_drain(output->pump, in_haste ? STALL_MS : -1) && !in_haste &&
        poll_now(output->to, 0) == 0)
        note_failure(output->pipes, EINTR, "write all of the command's output");
    check_written(output);
}

gboolean aj_pipes_finish(AjPipes *pipes, gboolean in_haste, GError **error)
{
    end_input(pipes);
    for (Output *output = pipes->outputs; output < pipes->outputs + 2; output++)
        if (output->pump != NULL)
            finish_output(output, in_haste);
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
