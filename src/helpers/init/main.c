/*
 * agentjail-init, the first process behind a jail's walls. It loads the seccomp filters, and then
 * runs commands for the supervisor. As a program of its own, it has none of the supervisor's
 * memory.
 *
 * Once the filters are loaded, it makes only system calls that no profile can deny and that are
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
#include "helpers/init/commands.h"
#include "protocol/helper.h"
#include "protocol/init_protocol.h"

typedef struct {
    AjCommands commands;
    int child_signals;
    gboolean is_confined;
    gint64 deadline; /* in monotonic milliseconds; 0 if there is none */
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
    AjCommands *commands = &init->commands;
    sigset_t signals;

    /* The exec made this process dumpable. The jail must not reach its memory or its socket. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NAME, AJ_INIT_NAME) < 0)
        return aj_fail_errno(error, "cannot shield the jail's init");

    /* Orders come from the socket alone, and never as a signal from the jail. */
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, &commands->signal_mask);
    sigaction(SIGCHLD, &by_default, &commands->child_action);
    aj_process_raise_descriptor_limit(&commands->descriptor_limit);

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    if ((init->child_signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)) < 0 ||
        (commands->proc = open("/proc", O_PATH | O_CLOEXEC)) < 0)
        return aj_fail_errno(error, "cannot start the command");

    /* A stream that is a terminal is by now the jail's own terminal. */
    commands->terminal = -1;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && commands->terminal < 0; fd++)
        if (isatty(fd) && (commands->terminal = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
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

static gboolean obey(Init *init, const AjFrame *order, GError **error)
{
    if (!init->is_confined && order->kind == AJ_INIT_CONFINE)
        return confine(init, order, error);

    if (init->is_confined && order->kind == AJ_INIT_SET_DEADLINE)
        init->deadline = now() + aj_frame_number(order, 0) +
                         ((gint64)(aj_frame_number(order, 1) & G_MAXINT / 2) << 32);
    else if (!init->is_confined || !aj_commands_obey(&init->commands, order))
        aj_frame_send(AJ_HELPER_CHANNEL_FD, &(AjFrame){ .kind = AJ_UNSUPPORTED, .id = order->id },
                      -1, 0);
    return TRUE;
}

/* Returns when the main command has ended, the deadline has passed, or the supervisor is gone. */
static gboolean serve(Init *init, GError **error)
{
    struct pollfd waits[] = { { AJ_HELPER_CHANNEL_FD, POLLIN, 0 },
                              { init->child_signals, POLLIN, 0 } };
    struct signalfd_siginfo signal;

    while (!init->commands.main_has_ended) {
        gint64 left = init->deadline - now();
        int timeout = init->deadline == 0 ? -1 : (int)CLAMP(left, 0, G_MAXINT);
        g_auto(AjFrame) order = { 0 };

        if (timeout == 0)
            return TRUE;
        if (poll(waits, G_N_ELEMENTS(waits), timeout) < 0 && errno != EINTR)
            return aj_fail_errno(error, "the jail's init cannot wait for orders");
        if (waits[1].revents != 0 && read(init->child_signals, &signal, sizeof signal) > 0)
            aj_commands_reap(&init->commands);
        if (waits[0].revents == 0 || init->commands.main_has_ended)
            continue;

        if (!aj_frame_receive(AJ_HELPER_CHANNEL_FD, &order, NULL)) {
            aj_frame_refuse_unreadable(AJ_HELPER_CHANNEL_FD);
            return TRUE;
        }
        if (!obey(init, &order, error))
            return FALSE;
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

    /* When PID 1 exits, the kernel kills the rest. Any other init must kill and reap them. */
    if (getpid() != 1 && init.commands.any_started)
        do
            kill(-1, SIGKILL);
        while (waitpid(-1, NULL, __WALL) > 0);
    return error == NULL ? 0 : AJ_EXIT_FAILED;
}
