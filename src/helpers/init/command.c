#include "helpers/init/command.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/landlock.h"
#include "helpers/init/survivors.h"
#include "protocol/greeting.h"
#include "protocol/init_protocol.h"

typedef struct {
    const char *directory;
    const char *program;
    char **arguments;
    char **environment; /* in the same allocation as `arguments` */
} Spawn;

static gboolean report(AjInitKind kind, int first, int second)
{
    return aj_frame_send(AJ_HELPER_CHANNEL_FD,
                         AJ_NUMBERS_FRAME(kind, AJ_MAIN_COMMAND, first, second), -1, 0);
}

static gboolean parse_spawn(const AjFrame *order, Spawn *spawn, GError **error)
{
    const gsize start = 2 * sizeof(guint32);
    gsize argument_count = aj_frame_number(order, 1);
    gsize count = 0;

    for (gsize at = start; at < order->length; at++)
        count += order->body[at] == '\0';
    if (argument_count == 0 || count < argument_count + 2 || order->body[order->length - 1] != '\0')
        return aj_fail(error, "the order to start the command is malformed");

    /* The directory and the program take no slot, which leaves two for the terminating NULLs. */
    char **slots = calloc(count, sizeof *slots);
    if (slots == NULL)
        return aj_fail_errno(error, "cannot start the command");

    char *directory = order->body + start;
    char *word = directory + strlen(directory) + 1;
    *spawn = (Spawn){ directory, word, slots, slots + argument_count + 1 };
    for (gsize i = 0; i < count - 2; i++) {
        word += strlen(word) + 1;
        slots[i < argument_count ? i : i + 1] = word;
    }
    return TRUE;
}

/* Runs in the child. Returns FALSE if the command must not be executed. */
static gboolean prepare_child(const AjCommand *command, const char *directory, GError **error)
{
    /* First, since the calls below may wait for the supervisor, which waits for this report. */
    if (!report(AJ_INIT_STARTED, getpid(), 0))
        return aj_fail_errno(error, "cannot start the command");
    /* Outside a PID namespace the command could otherwise kill init, and outlive the run. */
    if (command->shares_pids && !aj_landlock_step_down(error))
        return FALSE;
    if (*directory != '\0' && chdir(directory) < 0)
        return aj_fail_errno(error, "cannot enter %s", directory);

    setrlimit(RLIMIT_NOFILE, &command->inherited.descriptor_limit);
    sigaction(SIGCHLD, &command->inherited.child_action, NULL);
    sigprocmask(SIG_SETMASK, &command->inherited.signal_mask, NULL);
    return aj_fd_close_others(NULL, 0) || aj_fail_errno(error, "cannot close init's descriptors");
}

G_NORETURN static void execute(const AjCommand *command, const AjFrame *order)
{
    GError *error = NULL;
    Spawn spawn;

    /* The parent is in the same session, so the group is not orphaned, and Ctrl-Z can stop it. */
    setpgid(0, 0);
    if (aj_frame_number(order, 0) && command->terminal >= 0)
        tcsetpgrp(command->terminal, getpid());
    if (!parse_spawn(order, &spawn, &error) || !prepare_child(command, spawn.directory, &error)) {
        aj_init_send_failure(AJ_HELPER_CHANNEL_FD, AJ_MAIN_COMMAND, error);
        _exit(AJ_EXIT_FAILED);
    }

    /*
     * Command rules must be able to read the arguments of this exec. That also opens the process to
     * other commands, so its descriptors are closed by now, and init's file is mounted read-only.
     */
    prctl(PR_SET_DUMPABLE, 1);
    environ = spawn.environment;
    execvp(spawn.program, spawn.arguments);
    *command->exec_failure = errno;
    _exit(errno == ENOENT ? AJ_EXIT_NOT_FOUND : AJ_EXIT_CANNOT_RUN);
}

/*
 * A read from the background sends SIGTTIN to the whole group. timeout(1) ignores that, so add an
 * idle process to the group, which does stop, and init notices.
 */
static void start_sentinel(AjCommand *command)
{
    pid_t sentinel = fork();
    sigset_t others;

    if (sentinel > 0) {
        command->sentinel = sentinel;
        setpgid(sentinel, command->pid);
    }
    if (sentinel != 0)
        return;

    syscall(SYS_close_range, 0, G_MAXUINT, 0);
    signal(SIGTTIN, SIG_DFL);
    signal(SIGTTOU, SIG_DFL);
    sigfillset(&others);
    sigdelset(&others, SIGTTIN);
    sigdelset(&others, SIGTTOU);
    for (;;)
        ppoll(NULL, 0, NULL, &others);
}

/* A pipe must close when the command closes it. */
static void close_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd);
}

static gboolean spawn(AjCommand *command, const AjFrame *order, GError **error)
{
    command->exec_failure =
        mmap(NULL, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    pid_t pid = command->exec_failure == MAP_FAILED ? -1 : fork();
    if (pid < 0)
        return aj_command_fail_to_fork(error);
    if (pid == 0)
        execute(command, order);

    command->pid = pid;
    command->has_started = TRUE;
    setpgid(pid, pid); /* The child does this too, but may not have run yet. */
    if (command->terminal >= 0 && !aj_frame_number(order, 0))
        start_sentinel(command);
    close_streams();
    return TRUE;
}

gboolean aj_command_fail_to_fork(GError **error)
{
    gboolean is_full = errno == EAGAIN;

    aj_fail_errno(error, "cannot start the command");
    if (is_full)
        aj_error_add_cure(error, "the jail is at its limit of tasks, which --tasks sets");
    return FALSE;
}

static void report_end(AjCommand *command, int status, int exec_failure)
{
    command->pid = 0;
    command->has_ended = TRUE;
    report(AJ_INIT_EXITED, status, exec_failure);
}

static void signal_job(const AjCommand *command, int signal)
{
    if (command->pid != 0 && kill(-command->pid, signal) < 0)
        kill(command->pid, signal);
}

static void send_signal(AjCommand *command, int signal, AjSignalTarget target)
{
    if (target == AJ_SIGNAL_ALL && command->session != 0) {
        aj_freezer_signal_session(command->proc, command->session, signal);
    } else if (target == AJ_SIGNAL_ALL) {
        kill(-1, signal);
        command->ends_when_empty |= command->is_idle && signal == SIGTERM;
    } else if (command->is_idle) {
        /* These would end a main command. */
        if (signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM)
            report_end(command, W_EXITCODE(0, signal), 0);
    } else if (target == AJ_SIGNAL_JOB) {
        command->stop_reported &= signal != SIGTSTP;
        signal_job(command, signal);
    } else if (command->pid != 0) {
        kill(command->pid, signal);
    }
}

/* While we hold the terminal, a command that reads it stops, which shows that it wants keys. */
static void set_foreground(AjCommand *command, gboolean foreground)
{
    pid_t holder = tcgetpgrp(command->terminal);

    if (!foreground && holder != getpid()) {
        command->displaced_job = holder;
        tcsetpgrp(command->terminal, getpid());
    } else if (foreground && holder == getpid() &&
               (command->displaced_job <= 0 ||
                tcsetpgrp(command->terminal, command->displaced_job) < 0)) {
        tcsetpgrp(command->terminal, command->pid);
    }
}

static void freeze(AjCommand *command)
{
    command->stop_reported = TRUE;
    if (command->session != 0)
        aj_freezer_stop_session(command->proc, command->session, &command->frozen);
    else
        aj_freezer_stop_all(command->proc, getpid(), &command->frozen);
    aj_freezer_await(command->proc, &command->frozen);
}

static void resume(AjCommand *command, gboolean foreground)
{
    if (command->pid != 0 && command->terminal >= 0)
        set_foreground(command, foreground);
    command->stop_reported = FALSE;
    aj_freezer_continue(command->proc, &command->frozen);
    signal_job(command, SIGCONT);
}

gboolean aj_command_takes(const AjCommand *command, const AjFrame *order)
{
    if (order->kind == AJ_INIT_SPAWN || order->kind == AJ_INIT_IDLE)
        return !command->has_started;
    return order->kind == AJ_INIT_SIGNAL || order->kind == AJ_INIT_FREEZE ||
           order->kind == AJ_INIT_RESUME;
}

gboolean aj_command_obey(AjCommand *command, const AjFrame *order, GError **error)
{
    if (order->kind == AJ_INIT_SPAWN)
        return spawn(command, order, error);

    if (order->kind == AJ_INIT_IDLE) {
        command->has_started = command->is_idle = TRUE;
        close_streams();
        report(AJ_INIT_STARTED, getpid(), 0);
    } else if (order->kind == AJ_INIT_SIGNAL) {
        send_signal(command, (int)aj_frame_number(order, 0), aj_frame_number(order, 1));
    } else if (order->kind == AJ_INIT_FREEZE) {
        freeze(command);
    } else {
        resume(command, aj_frame_number(order, 0) != 0);
    }
    return TRUE;
}

static void report_stop(AjCommand *command, pid_t pid, int signal)
{
    gboolean wants_terminal =
        (signal == SIGTTIN || signal == SIGTTOU) && tcgetpgrp(command->terminal) == getpid();

    /* Only one report until the next RESUME, so that a command cannot fill the socket. */
    if (command->stop_reported || (pid == command->sentinel && !wants_terminal))
        return;
    command->stop_reported = TRUE;
    report(AJ_INIT_STOPPED, signal, wants_terminal);
}

void aj_command_note_child(AjCommand *command, pid_t pid, int status)
{
    if (pid != command->pid && pid != command->sentinel)
        return;

    if (WIFSTOPPED(status)) {
        report_stop(command, pid, WSTOPSIG(status));
    } else if (pid == command->sentinel) {
        command->sentinel = 0;
    } else {
        /* Until it is reaped, it would count as background work and delay the exit. */
        if (command->sentinel != 0 && kill(command->sentinel, SIGKILL) == 0)
            waitpid(command->sentinel, NULL, 0);
        if (command->session == 0)
            aj_survivors_report(command->proc);
        report_end(command, status, *command->exec_failure);
    }
}

void aj_command_note_empty(AjCommand *command)
{
    if (command->ends_when_empty && !command->has_ended)
        report_end(command, 0, 0);
}
