#include "helpers/init/commands.h"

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

struct AjCommand {
    AjCommand *next;
    guint32 id;
    pid_t pid;
    pid_t sentinel; /* 0 if there is none */
    gboolean stop_reported;
    /* Shared with the child, which has closed the socket by the time that its exec can fail. */
    int *exec_failure;
};

typedef struct {
    const char *directory;
    const char *program;
    char **arguments;
    char **environment; /* in the same allocation as `arguments` */
} Spawn;

static gboolean report(AjInitKind kind, const AjCommand *command, int first, int second)
{
    return aj_frame_send(AJ_HELPER_CHANNEL_FD, AJ_NUMBERS_FRAME(kind, command->id, first, second),
                         -1, 0);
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

/* Runs in the child. Returns only if the command must not be executed. */
static gboolean prepare_child(const AjCommands *commands, const AjCommand *command,
                              const char *directory, gboolean shares_pids, GError **error)
{
    /* First, since the calls below may wait for the supervisor, which waits for this report. */
    if (!report(AJ_INIT_STARTED, command, getpid(), 0))
        return aj_fail_errno(error, "cannot start the command");
    /* Outside a PID namespace the command could otherwise kill init, and outlive the run. */
    if (shares_pids && !aj_landlock_step_down(error))
        return FALSE;
    if (*directory != '\0' && chdir(directory) < 0)
        return aj_fail_errno(error, "cannot enter %s", directory);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && commands->any_started; fd++)
        if (!aj_fd_redirect_to_null(fd))
            return aj_fail_errno(error, "cannot open /dev/null");

    setrlimit(RLIMIT_NOFILE, &commands->descriptor_limit);
    sigaction(SIGCHLD, &commands->child_action, NULL);
    sigprocmask(SIG_SETMASK, &commands->signal_mask, NULL);
    return aj_fd_close_others(NULL, 0) || aj_fail_errno(error, "cannot close init's descriptors");
}

G_NORETURN static void execute(const AjCommands *commands, const AjCommand *command,
                               const AjFrame *order, gboolean shares_pids)
{
    GError *error = NULL;
    Spawn spawn;

    /* Init is in the same session, so the new group is not orphaned, and Ctrl-Z can stop it. */
    setpgid(0, 0);
    if (aj_frame_number(order, 0) && commands->terminal >= 0)
        tcsetpgrp(commands->terminal, getpid());
    if (!parse_spawn(order, &spawn, &error) ||
        !prepare_child(commands, command, spawn.directory, shares_pids, &error)) {
        aj_init_send_failure(AJ_HELPER_CHANNEL_FD, command->id, error);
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

static void command_free(AjCommand *command)
{
    munmap(command->exec_failure, sizeof(int));
    free(command);
}

static void note_start(AjCommands *commands)
{
    /* A pipe must close when the command closes it. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && !commands->any_started; fd++)
        close(fd);
    commands->any_started = TRUE;
}

static gboolean spawn(AjCommands *commands, const AjFrame *order, GError **error)
{
    gboolean shares_pids = getpid() != 1;
    AjCommand *command = malloc(sizeof *command);

    if (command == NULL)
        return aj_fail_errno(error, "cannot start the command");
    *command = (AjCommand){
        .next = commands->running,
        .id = order->id,
        .exec_failure =
            mmap(NULL, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0),
    };
    if (command->exec_failure == MAP_FAILED || (command->pid = fork()) < 0) {
        aj_fail_errno(error, "cannot start the command");
        command_free(command);
        return FALSE;
    }
    if (command->pid == 0)
        execute(commands, command, order, shares_pids);

    setpgid(command->pid, command->pid); /* The child does this too, but may not have run yet. */
    if (commands->terminal >= 0 && !aj_frame_number(order, 0))
        start_sentinel(command);
    commands->running = command;
    note_start(commands);
    return TRUE;
}

static void end_idling(AjCommands *commands, int status)
{
    commands->main_has_ended = TRUE;
    aj_frame_send(AJ_HELPER_CHANNEL_FD,
                  AJ_NUMBERS_FRAME(AJ_INIT_EXITED, AJ_MAIN_COMMAND, status, 0), -1, 0);
}

/* Stands in for a main command, which these signals would end. */
static void signal_idle_jail(AjCommands *commands, int signal, AjSignalTarget target)
{
    if (target == AJ_SIGNAL_ALL) {
        commands->ends_when_empty |= signal == SIGTERM;
        aj_commands_reap(commands);
    } else if (signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM) {
        end_idling(commands, W_EXITCODE(0, signal));
    }
}

static void signal_job(const AjCommand *command, int signal)
{
    if (kill(-command->pid, signal) < 0)
        kill(command->pid, signal);
}

static void send_signal(AjCommand *command, int signal, AjSignalTarget target)
{
    if (target == AJ_SIGNAL_ALL) {
        kill(-1, signal);
    } else if (command != NULL && target == AJ_SIGNAL_JOB) {
        command->stop_reported &= signal != SIGTSTP;
        signal_job(command, signal);
    } else if (command != NULL) {
        kill(command->pid, signal);
    }
}

/* While init holds the terminal, a command that reads it stops, which shows that it wants keys. */
static void set_foreground(AjCommands *commands, const AjCommand *command, gboolean foreground)
{
    pid_t holder = tcgetpgrp(commands->terminal);

    if (!foreground && holder != getpid()) {
        commands->displaced_job = holder;
        tcsetpgrp(commands->terminal, getpid());
    } else if (foreground && holder == getpid() &&
               (commands->displaced_job <= 0 ||
                tcsetpgrp(commands->terminal, commands->displaced_job) < 0)) {
        tcsetpgrp(commands->terminal, command->pid);
    }
}

static void set_stops_reported(const AjCommands *commands, gboolean reported)
{
    for (AjCommand *command = commands->running; command != NULL; command = command->next)
        command->stop_reported = reported;
}

static void resume(AjCommands *commands, const AjCommand *command, gboolean foreground)
{
    if (command != NULL && commands->terminal >= 0)
        set_foreground(commands, command, foreground);
    set_stops_reported(commands, FALSE);
    aj_freezer_continue(commands->proc, &commands->frozen);
    if (command != NULL)
        signal_job(command, SIGCONT);
}

gboolean aj_commands_obey(AjCommands *commands, const AjFrame *order)
{
    /* This ends as NULL if the command has exited while the order was on its way. */
    AjCommand *command = commands->running;
    GError *error = NULL;

    while (command != NULL && command->id != order->id)
        command = command->next;

    switch (order->kind) {
    case AJ_INIT_SPAWN:
        if (command != NULL ? aj_fail(&error, "a command with the id %u is running", order->id)
                            : spawn(commands, order, &error))
            return TRUE;
        aj_init_send_failure(AJ_HELPER_CHANNEL_FD, order->id, error);
        return TRUE;
    case AJ_INIT_IDLE:
        commands->is_idle = TRUE;
        note_start(commands);
        aj_frame_send(AJ_HELPER_CHANNEL_FD,
                      AJ_NUMBERS_FRAME(AJ_INIT_STARTED, AJ_MAIN_COMMAND, getpid(), 0), -1, 0);
        return TRUE;
    case AJ_INIT_SIGNAL:
        send_signal(command, (int)aj_frame_number(order, 0), aj_frame_number(order, 1));
        if (commands->is_idle && order->id <= AJ_MAIN_COMMAND)
            signal_idle_jail(commands, (int)aj_frame_number(order, 0), aj_frame_number(order, 1));
        return TRUE;
    case AJ_INIT_FREEZE:
        set_stops_reported(commands, TRUE);
        aj_freezer_stop_all(commands->proc, getpid(), &commands->frozen);
        aj_freezer_await(commands->proc, &commands->frozen);
        return TRUE;
    case AJ_INIT_RESUME:
        resume(commands, command, aj_frame_number(order, 0) != 0);
        return TRUE;
    default:
        return FALSE;
    }
}

static void report_stop(const AjCommands *commands, AjCommand *command, pid_t pid, int signal)
{
    gboolean wants_terminal =
        (signal == SIGTTIN || signal == SIGTTOU) && tcgetpgrp(commands->terminal) == getpid();

    /* Only one report until the next RESUME, so that a command cannot fill the socket. */
    if (command->stop_reported || (pid == command->sentinel && !wants_terminal))
        return;
    command->stop_reported = TRUE;
    report(AJ_INIT_STOPPED, command, signal, wants_terminal);
}

void aj_commands_reap(AjCommands *commands)
{
    int status;
    pid_t pid = 0;

    while (!commands->main_has_ended && (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0) {
        AjCommand **link = &commands->running;

        while (*link != NULL && (*link)->pid != pid && (*link)->sentinel != pid)
            link = &(*link)->next;

        AjCommand *command = *link;
        if (command == NULL)
            continue;
        if (WIFSTOPPED(status)) {
            report_stop(commands, command, pid, WSTOPSIG(status));
        } else if (pid == command->sentinel) {
            command->sentinel = 0;
        } else {
            /* Until it is reaped, it would count as background work and delay the exit. */
            if (command->sentinel != 0 && kill(command->sentinel, SIGKILL) == 0)
                waitpid(command->sentinel, NULL, 0);
            *link = command->next;
            commands->main_has_ended = command->id == AJ_MAIN_COMMAND;
            if (commands->main_has_ended)
                aj_survivors_report(commands->proc);
            report(AJ_INIT_EXITED, command, status, *command->exec_failure);
            command_free(command);
        }
    }
    if (pid < 0 && commands->ends_when_empty)
        end_idling(commands, 0);
}
