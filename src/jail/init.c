#include "jail/init.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/freezer.h"
#include "common/tree.h"
#include "jail/landlock_only.h"
#include "plan/environment.h"
#include "protocol/init_protocol.h"
#include "protocol/message.h"

typedef struct {
    int control;
    int terminal;
    pid_t command;
    pid_t sentinel;
    gboolean stop_reported;
    pid_t displaced_job; /* the group that had the terminal before init took it */
    GArray *frozen;
    int proc;
} Init;

G_NORETURN static void execute(const AjLaunch *launch, const Init *init, gboolean foreground)
{
    const AjPlan *plan = launch->plan;
    const AjInheritance *inheritance = &launch->inheritance;

    environ =
        g_environ_setenv(g_strdupv(launch->inputs->environment), "AGENTJAIL", launch->run_id, TRUE);
    if (launch->gate == AJ_GATE_PROXY)
        environ = aj_environment_add_proxy(environ);
    if (!(plan->features & AJ_HAS_MOUNTS)) {
        g_autoptr(GError) error = NULL;

        environ = aj_landlock_only_move_environment(launch, environ);
        /* Else it could kill init, and outlive the run. */
        if (!aj_landlock_step_down(&error)) {
            aj_init_send_failure(init->control, error);
            _exit(AJ_EXIT_FAILED);
        }
    }

    /* A group of its own is not orphaned, since init is in the session: Ctrl-Z can stop it. */
    setpgid(0, 0);
    if (foreground && init->terminal >= 0)
        tcsetpgrp(init->terminal, getpid());
    setrlimit(RLIMIT_NOFILE, &inheritance->descriptor_limit);
    sigaction(SIGCHLD, &inheritance->child_action, NULL);
    sigprocmask(SIG_SETMASK, &inheritance->signal_mask, NULL);

    /* Command rules must be able to read this very exec. Nothing else runs in the jail yet. */
    prctl(PR_SET_DUMPABLE, 1);

    /* A relative name is kept, as a script's $0 would show it. */
    gboolean by_name = plan->program == NULL || strchr(plan->command[0], '/') != NULL;
    execvp(by_name ? plan->command[0] : plan->program, plan->command);

    int failure = errno;
    aj_init_send(init->control, AJ_INIT_EXEC_FAILED, failure, -1);
    _exit(failure == ENOENT ? AJ_EXIT_NOT_FOUND : AJ_EXIT_CANNOT_RUN);
}

static void signal_job(const Init *init, int signal)
{
    if (kill(-init->command, signal) < 0)
        kill(init->command, signal);
}

/* In the background of its terminal, a command that wants the keyboard stops, and so tells us. */
static void set_foreground(Init *init, gboolean foreground)
{
    pid_t holder = tcgetpgrp(init->terminal);

    if (!foreground && holder != getpid()) {
        init->displaced_job = holder;
        tcsetpgrp(init->terminal, getpid());
    } else if (foreground && holder == getpid() &&
               tcsetpgrp(init->terminal, init->displaced_job) < 0) {
        tcsetpgrp(init->terminal, init->command);
    }
}

static void obey(Init *init, const AjInitMessage *order)
{
    switch (order->kind) {
    case AJ_INIT_SIGNAL_COMMAND:
        kill(init->command, order->value);
        break;
    case AJ_INIT_SIGNAL_JOB:
        if (order->value == SIGTSTP)
            init->stop_reported = FALSE;
        signal_job(init, order->value);
        break;
    case AJ_INIT_SIGNAL_ALL:
        kill(-1, order->value);
        break;
    case AJ_INIT_FREEZE:
        init->stop_reported = TRUE;
        aj_freezer_stop_all(init->proc, getpid(), init->frozen);
        break;
    case AJ_INIT_RESUME:
        if (init->terminal >= 0)
            set_foreground(init, order->value);
        init->stop_reported = FALSE;
        aj_freezer_continue(init->proc, init->frozen);
        signal_job(init, SIGCONT);
        break;
    default:
        break;
    }
}

static void report_stop(Init *init, pid_t pid, int signal)
{
    gboolean wants_terminal =
        (signal == SIGTTIN || signal == SIGTTOU) && tcgetpgrp(init->terminal) == getpid();

    if (init->stop_reported || (pid != init->command && !(pid == init->sentinel && wants_terminal)))
        return;
    /* One report stands until the supervisor resumes, so they cannot fill the socket. */
    init->stop_reported = TRUE;
    aj_init_send(init->control, wants_terminal ? AJ_INIT_WANTS_TERMINAL : AJ_INIT_STOPPED, signal,
                 -1);
}

/* TRUE once the command has ended. */
static gboolean reap(Init *init)
{
    int status;
    pid_t pid;

    while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0) {
        if (WIFSTOPPED(status)) {
            report_stop(init, pid, WSTOPSIG(status));
        } else if (pid == init->command) {
            aj_init_send(init->control, AJ_INIT_EXITED, status, -1);
            return TRUE;
        }
    }
    return FALSE;
}

/* A wrapper such as timeout(1) ignores the stop that its child's read brings. This never does. */
static void post_sentinel(Init *init)
{
    sigset_t others;

    init->sentinel = fork();
    if (init->sentinel != 0) {
        setpgid(init->sentinel, init->command);
        return;
    }

    syscall(SYS_close_range, 0, G_MAXUINT, 0);
    signal(SIGTTIN, SIG_DFL);
    signal(SIGTTOU, SIG_DFL);
    sigfillset(&others);
    sigdelset(&others, SIGTTIN);
    sigdelset(&others, SIGTTOU);
    for (;;)
        ppoll(NULL, 0, NULL, &others);
}

static gboolean receive_order(int control, AjInitMessage *order)
{
    aj_autofd int none = -1;

    return aj_message_receive(control, order, sizeof *order, &none, 0);
}

/* The supervisor keeps the time limit. Should it be stopped or stuck, this ends the jail. */
static gint64 find_last_moment(const AjPolicy *policy)
{
    gint64 limit = aj_policy_number(policy, AJ_SETTING_TIME);

    return limit == AJ_NO_LIMIT ? -1 : g_get_monotonic_time() / 1000 + limit + AJ_GRACE_MS + 1000;
}

static int find_timeout(gint64 last_moment)
{
    gint64 left = last_moment - g_get_monotonic_time() / 1000;

    return last_moment < 0 ? -1 : (int)CLAMP(left, 0, G_MAXINT);
}

static void serve(Init *init, int child_signals, gint64 last_moment)
{
    struct pollfd waits[] = { { init->control, POLLIN, 0 }, { child_signals, POLLIN, 0 } };
    struct signalfd_siginfo signal;
    AjInitMessage order;

    for (int timeout; (timeout = find_timeout(last_moment)) != 0;) {
        if (poll(waits, G_N_ELEMENTS(waits), timeout) < 0 && errno != EINTR)
            return;
        if (waits[1].revents != 0 && read(child_signals, &signal, sizeof signal) > 0 && reap(init))
            return;
        if (waits[0].revents == 0)
            continue;
        if (!receive_order(init->control, &order))
            return;
        obey(init, &order);
    }
}

gboolean aj_init_serve(const AjLaunch *launch, int control, int terminal, GError **error)
{
    g_autoptr(GArray) frozen = g_array_new(FALSE, FALSE, sizeof(pid_t));
    aj_autofd int proc = aj_tree_open(AT_FDCWD, "/proc", O_PATH);
    Init init = { .proc = proc, .control = control, .terminal = terminal, .frozen = frozen };
    AjInitMessage order;
    sigset_t signals;

    /* Init takes its orders from the socket alone, never from a signal of the jail's. */
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);

    aj_autofd int child_signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    aj_environment_scrub();
    if (proc < 0 || child_signals < 0 || !aj_init_send(control, AJ_INIT_READY, 0, -1) ||
        !receive_order(control, &order) || (init.command = fork()) < 0)
        return aj_fail_errno(error, "cannot start the command");
    if (init.command == 0)
        execute(launch, &init, order.value);

    setpgid(init.command, init.command); /* Whichever of the two comes first. */
    init.displaced_job = init.command;
    if (terminal >= 0 && !order.value)
        post_sentinel(&init);
    /* A pipe must close when the command closes it. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd);
    serve(&init, child_signals, find_last_moment(launch->plan->policy));
    return TRUE;
}
