/*
 * agentjail-init, the first process behind a jail's walls. It loads the seccomp filters, and then
 * runs the main command for the supervisor, and forks a leader for each exec (see session.h). As a
 * program of its own, it has none of the supervisor's memory.
 *
 * Once the filters are loaded, init makes only system calls that no profile can deny and that are
 * never sent to the supervisor, which may be suspended.
 */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/process.h"
#include "helpers/init/command.h"
#include "helpers/init/session.h"
#include "protocol/helper.h"
#include "protocol/init_protocol.h"

typedef struct {
    AjCommand command;
    int signals;
    gboolean is_confined;
    gboolean is_left; /* in a leader: the client has sent LEAVE */
    gint64 deadline;  /* in monotonic milliseconds; 0 if there is none */
} Init;

static gint64 now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static gboolean start(Init *init, GError **error)
{
    static const struct sigaction by_default = { .sa_handler = SIG_DFL };
    AjCommand *command = &init->command;
    sigset_t signals;

    /* The exec made this process dumpable. The jail must not reach its memory or its socket. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NAME, AJ_INIT_NAME) < 0)
        return aj_fail_errno(error, "cannot shield the jail's init");

    /* Orders come from the socket alone, and never as a signal from the jail. */
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, &command->inherited.signal_mask);
    sigaction(SIGCHLD, &by_default, &command->inherited.child_action);
    aj_process_raise_descriptor_limit(&command->inherited.descriptor_limit);

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGTERM);
    command->shares_pids = getpid() != 1;
    if ((init->signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)) < 0 ||
        (command->proc = open("/proc", O_PATH | O_CLOEXEC)) < 0)
        return aj_fail_errno(error, "cannot start the command");

    /* A stream that is a terminal is by now the jail's own terminal. */
    command->terminal = -1;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && command->terminal < 0; fd++)
        if (isatty(fd) && (command->terminal = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
            return aj_fail_errno(error, "cannot keep the jail's terminal");
    return TRUE;
}

/* Init signals "every process". Outside a PID namespace, only Landlock limits that to the jail. */
static gboolean check_signals_are_confined(GError **error)
{
    return getpid() == 1 || (kill(getppid(), 0) < 0 && errno == EPERM) ||
           aj_fail(error, "this kernel's Landlock does not confine signals; use another, or allow "
                          "user namespaces");
}

static gboolean load_filter(char *program, gsize size, int *listener, GError **error)
{
    gsize steps = size / sizeof(struct sock_filter);

    if (size % sizeof(struct sock_filter) != 0 || steps > BPF_MAXINSNS)
        return aj_fail(error, "a seccomp filter is malformed");
    return aj_filter_load(&(struct sock_fprog){ steps, (void *)program }, listener, error);
}

/* Init loads the filters itself, since the listener would otherwise catch the exec of init. */
static gboolean confine(Init *init, const AjFrame *order, GError **error)
{
    const gsize start = 2 * sizeof(guint32);
    gsize split = start + aj_frame_number(order, 1);
    aj_autofd int listener = -1;

    if (split > order->length)
        return aj_fail(error, "a seccomp filter is malformed");
    if (!check_signals_are_confined(error) ||
        !load_filter(order->body + start, split - start, NULL, error) ||
        !load_filter(order->body + split, order->length - split,
                     aj_frame_number(order, 0) ? &listener : NULL, error))
        return FALSE;

    if (listener >= 0 &&
        !aj_frame_send(AJ_HELPER_CHANNEL_FD, &(AjFrame){ .kind = AJ_INIT_SECCOMP_LISTENER },
                       listener, 0))
        return aj_fail_errno(error, "cannot pass a descriptor to the supervisor");
    init->is_confined = TRUE;
    return aj_frame_send(AJ_HELPER_CHANNEL_FD, &(AjFrame){ .kind = AJ_INIT_READY }, -1, 0) ||
           aj_fail_errno(error, "cannot start the command");
}

static gboolean obey(Init *init, const AjFrame *order, int *fd, GError **error)
{
    AjCommand *command = &init->command;
    gboolean is_leader = command->session != 0;

    if (!init->is_confined && order->kind == AJ_INIT_CONFINE)
        return confine(init, order, error);
    if (init->is_confined && aj_command_takes(command, order))
        return aj_command_obey(command, order, error);
    if (is_leader && aj_session_takes(command, order))
        return aj_session_obey(command, order, fd, error);

    if (init->is_confined && order->kind == AJ_INIT_SET_DEADLINE) {
        init->deadline = now() + aj_frame_number(order, 0) +
                         ((gint64)(aj_frame_number(order, 1) & G_MAXINT / 2) << 32);
    } else if (init->is_confined && !is_leader && order->kind == AJ_INIT_SESSION) {
        /* The descriptor is missing if we have too many. The client then sees its socket close. */
        if (*fd >= 0)
            aj_session_fork(command, aj_fd_steal(fd), init->signals);
        if (command->session != 0)
            init->deadline = 0;
    } else if (is_leader && order->kind == AJ_INIT_LEAVE) {
        init->is_left = TRUE;
    } else {
        aj_frame_send(AJ_HELPER_CHANNEL_FD, &(AjFrame){ .kind = AJ_UNSUPPORTED, .id = order->id },
                      -1, 0);
    }
    return TRUE;
}

static gboolean is_done(const Init *init)
{
    return init->command.session != 0 ? init->is_left : init->command.has_ended;
}

static void take_signals(Init *init)
{
    struct signalfd_siginfo signal;
    int status;
    pid_t pid = 0;

    /* A leader learns from init's SIGTERM that the run is being ended. */
    while (read(init->signals, &signal, sizeof signal) > 0)
        if (signal.ssi_signo == SIGTERM && init->command.session != 0 &&
            signal.ssi_code == SI_USER && (pid_t)signal.ssi_pid == getppid())
            aj_frame_send(AJ_HELPER_CHANNEL_FD, &(AjFrame){ .kind = AJ_INIT_ENDING }, -1, 0);

    while (!is_done(init) && (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0) {
        aj_command_note_child(&init->command, pid, status);
        aj_session_note_child(pid, status);
    }
    if (pid < 0)
        aj_command_note_empty(&init->command);
}

/* Returns when the work is done, the deadline has passed, or whoever gives the orders is gone. */
static gboolean serve(Init *init, GError **error)
{
    struct pollfd waits[] = { { AJ_HELPER_CHANNEL_FD, POLLIN, 0 }, { init->signals, POLLIN, 0 } };

    while (!is_done(init)) {
        gint64 left = init->deadline - now();
        int timeout = init->deadline == 0 ? -1 : (int)CLAMP(left, 0, G_MAXINT);
        g_auto(AjFrame) order = { 0 };
        aj_autofd int fd = -1;

        if (timeout == 0)
            return TRUE;
        if (poll(waits, G_N_ELEMENTS(waits), timeout) < 0 && errno != EINTR)
            return aj_fail_errno(error, "the jail's init cannot wait for orders");
        if (waits[0].revents != 0 && !aj_frame_receive(AJ_HELPER_CHANNEL_FD, &order, &fd)) {
            aj_frame_refuse_unreadable(AJ_HELPER_CHANNEL_FD);
            return TRUE;
        }
        if (waits[0].revents != 0 && !obey(init, &order, &fd, error))
            return FALSE;
        if (waits[1].revents != 0 || init->command.ends_when_empty)
            take_signals(init);
    }
    return TRUE;
}

int main(void)
{
    static Init init;
    GError *error = NULL;
    struct stat channel;

    if (fstat(AJ_HELPER_CHANNEL_FD, &channel) < 0 || !S_ISSOCK(channel.st_mode)) {
        fputs("agentjail: " AJ_NOT_A_COMMAND "\n", stderr);
        return AJ_EXIT_FAILED;
    }
    if (!start(&init, &error) || !serve(&init, &error))
        aj_init_send_failure(AJ_HELPER_CHANNEL_FD, 0, error);

    if (init.is_left)
        aj_session_leave(&init.command);
    else if (init.command.session != 0)
        aj_session_end(&init.command);
    /* When PID 1 exits, the kernel kills the rest. Any other init must kill and reap them. */
    else if (init.command.shares_pids && init.is_confined)
        do
            kill(-1, SIGKILL);
        while (waitpid(-1, NULL, __WALL) > 0);
    return error == NULL ? 0 : AJ_EXIT_FAILED;
}
