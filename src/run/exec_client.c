#include "run/exec_client.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/process.h"
#include "common/text.h"
#include "console/console.h"
#include "jail/prompt.h"
#include "jail/streams.h"
#include "run/exec_session.h"

enum {
    /* How long to wait for the output of a process that is about to follow the command's exit. */
    LINGER_MS = 250,
    KILL_WAIT_MS = 1000,
    SUSPENSION_CHECK_S = 1,
};

typedef struct {
    const AjExecRequest *request;
    AjExecEnd *end;
    AjExecSession session;
    AjJail leader; /* takes the orders that init takes in a run */
    gboolean is_terminal[3];
    AjConsole *console;
    AjPipes *pipes;
    const AjRule *time_limit;
    gint64 deadline; /* monotonic; 0 without a time limit */
    gint64 give_up;  /* monotonic: when to stop waiting; 0 for never */

    gboolean has_exited;
    gboolean is_over;
    gboolean run_is_ending;
    gboolean was_suspended;
    int wait_status;
    int exec_failure;
    GError *failure;
} Exec;

static gboolean on_frame(int leader, GIOCondition condition, gpointer data)
{
    Exec *exec = data;
    g_auto(AjFrame) frame = { 0 };

    (void)condition;
    if (!aj_frame_receive(leader, &frame, NULL)) {
        exec->is_over = TRUE;
    } else if (frame.kind == AJ_INIT_STOPPED) {
        aj_console_command_stopped(exec->console, (int)aj_frame_number(&frame, 0),
                                   aj_frame_number(&frame, 1) != 0);
    } else if (frame.kind == AJ_INIT_ENDING) {
        exec->run_is_ending = !exec->has_exited;
    } else if (frame.kind == AJ_INIT_EXITED) {
        exec->has_exited = TRUE;
        exec->wait_status = (int)aj_frame_number(&frame, 0);
        exec->exec_failure = (int)aj_frame_number(&frame, 1);
        exec->give_up = g_get_monotonic_time() + LINGER_MS * G_TIME_SPAN_MILLISECOND;
    } else if (frame.kind != AJ_INIT_STARTED) {
        exec->is_over = TRUE;
        aj_fail(&exec->failure, "%s",
                frame.kind == AJ_INIT_FAILED ? frame.body
                                             : "this jail belongs to another version of agentjail");
    }
    return G_SOURCE_CONTINUE;
}

static gboolean wake_up(gpointer data)
{
    (void)data;
    return G_SOURCE_CONTINUE;
}

/* Without this, a shell in a suspended jail would just seem to hang. */
static gboolean check_suspension(gpointer data)
{
    Exec *exec = data;
    gboolean is_suspended = aj_process_is_stopped(exec->session.supervisor);

    if (is_suspended && !exec->was_suspended)
        g_printerr("\r\nagentjail: run %s is suspended, and this command with it; continue it "
                   "with fg or bg in its terminal\r\n",
                   exec->request->run);
    exec->was_suspended = is_suspended;
    return G_SOURCE_CONTINUE;
}

static void end_at_time_limit(Exec *exec)
{
    exec->end->timed_out = TRUE;
    exec->give_up = g_get_monotonic_time() + AJ_GRACE_MS * G_TIME_SPAN_MILLISECOND;
    aj_console_stay_awake(exec->console);
    aj_jail_order(&exec->leader, AJ_NUMBERS_FRAME(AJ_INIT_SIGNAL, 0, SIGTERM, AJ_SIGNAL_ALL));
    aj_jail_order(&exec->leader, AJ_NUMBERS_FRAME(AJ_INIT_SIGNAL, 0, SIGCONT, AJ_SIGNAL_ALL));
}

static gboolean is_finished(const Exec *exec)
{
    return exec->is_over || (exec->give_up != 0 && g_get_monotonic_time() >= exec->give_up) ||
           (exec->has_exited && aj_pipes_output(exec->pipes, STDOUT_FILENO) < 0 &&
            aj_pipes_output(exec->pipes, STDERR_FILENO) < 0);
}

static void await_end(Exec *exec)
{
    guint frames = g_unix_fd_add(exec->leader.control, G_IO_IN, on_frame, exec);
    guint check = exec->is_terminal[STDERR_FILENO]
                      ? g_timeout_add_seconds(SUSPENSION_CHECK_S, check_suspension, exec)
                      : 0;

    while (!is_finished(exec)) {
        gint64 next = exec->give_up != 0 ? exec->give_up : exec->deadline;
        gint64 left = (next - g_get_monotonic_time()) / 1000 + 1;
        guint timer = next == 0 ? 0 : g_timeout_add(CLAMP(left, 0, G_MAXINT), wake_up, NULL);

        g_main_context_iteration(NULL, TRUE);
        g_clear_handle_id(&timer, g_source_remove);
        if (exec->give_up == 0 && exec->deadline != 0 && g_get_monotonic_time() >= exec->deadline)
            end_at_time_limit(exec);
    }
    g_source_remove(frames);
    g_clear_handle_id(&check, g_source_remove);
}

/* If the leader has gone, await_end() finds out why. */
static void send_descriptor(const Exec *exec, AjInitKind kind, guint32 id, int fd)
{
    if (fd >= 0)
        aj_frame_send(exec->leader.control, &(AjFrame){ .kind = kind, .id = id }, fd, 0);
}

static gboolean give_streams(Exec *exec, GError **error)
{
    int master = exec->session.master;
    aj_autofd int slave = master < 0 || unlockpt(master) < 0
                              ? -1
                              : ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    int theirs[] = { -1, -1, -1 };

    if (master >= 0 && slave < 0)
        return aj_fail_errno(error, "cannot make the command's terminal");
    exec->pipes = aj_pipes_new(exec->is_terminal, exec->request->capture, theirs, error);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        send_descriptor(exec, AJ_INIT_STREAM, fd, exec->is_terminal[fd] ? slave : theirs[fd]);
        aj_fd_clear(&theirs[fd]);
    }
    if (exec->pipes != NULL)
        aj_pipes_start(exec->pipes);
    return exec->pipes != NULL;
}

/* As in a run, the command gets the caller's umask, and ignores what nohup(1) ignores. */
static void pass_on_settings(const Exec *exec)
{
    guint32 ignored = 0;
    mode_t mask = umask(0);
    struct sigaction action;

    umask(mask);
    for (int number = 1; number < 32; number++)
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            ignored |= 1U << number;
    aj_jail_order(&exec->leader, AJ_NUMBERS_FRAME(AJ_INIT_INHERIT, 0, ignored, mask));
}

static void set_time_limit(Exec *exec)
{
    const GPtrArray *options = exec->request->options;

    for (guint i = 0; i < options->len; i++)
        if (((const AjRule *)options->pdata[i])->section == AJ_SECTION_LIMITS)
            exec->time_limit = options->pdata[i];
    if (exec->time_limit == NULL || exec->time_limit->number == AJ_NO_LIMIT)
        return;

    /* If we are stopped or stuck, the leader ends the command a little later. */
    guint64 later = exec->time_limit->number + AJ_GRACE_MS + 1000;
    exec->deadline = g_get_monotonic_time() + exec->time_limit->number * 1000;
    aj_jail_order(&exec->leader, AJ_NUMBERS_FRAME(AJ_INIT_SET_DEADLINE, 0, later, later >> 32));
}

static void do_nothing(gpointer data)
{
    (void)data;
}

static gboolean start(Exec *exec, GError **error)
{
    AjExecSession *session = &exec->session;
    g_auto(GStrv) command = g_strdupv((char **)exec->request->command);
    g_auto(GStrv) environment = aj_exec_session_environment(session, exec->request->options);

    if (exec->is_terminal[STDIN_FILENO])
        aj_prompt_apply(session->prompt_directory, session->prompt_mark, &command, &environment);
    if (*session->directory == '\0' && exec->is_terminal[STDERR_FILENO])
        aj_say("the jail does not have %s; starting in %s", exec->request->directory,
               g_environ_getenv(environment, "PWD") ?: "its own directory");
    if (!give_streams(exec, error))
        return FALSE;
    pass_on_settings(exec);
    set_time_limit(exec);

    exec->console = aj_console_new(&(AjConsoleSetup){ .jail = &exec->leader,
                                                      .command = AJ_MAIN_COMMAND,
                                                      .is_terminal = exec->is_terminal,
                                                      .master = aj_fd_steal(&session->master),
                                                      .deadline = exec->deadline,
                                                      .around_suspension = do_nothing },
                                   error);
    exec->end->was_ordered =
        exec->console != NULL &&
        aj_jail_send_spawn(&exec->leader,
                           &(AjSpawn){ session->directory, *command, command, environment,
                                       aj_console_has_keyboard(exec->console) },
                           error);
    return exec->end->was_ordered;
}

/* The leader takes over our ends, so that what stays in the background can go on writing. */
static void leave(const Exec *exec, int master)
{
    send_descriptor(exec, AJ_INIT_DISCARD, 0, master);
    send_descriptor(exec, AJ_INIT_DISCARD, 0, aj_pipes_output(exec->pipes, STDOUT_FILENO));
    send_descriptor(exec, AJ_INIT_DISCARD, 0, aj_pipes_output(exec->pipes, STDERR_FILENO));
    aj_jail_order(&exec->leader, &(AjFrame){ .kind = AJ_INIT_LEAVE });
}

/* The leader kills its session when its socket closes, and then exits. */
static void kill_session(const Exec *exec)
{
    shutdown(exec->leader.control, SHUT_WR);
    poll(&(struct pollfd){ exec->leader.control, POLLRDHUP, 0 }, 1, KILL_WAIT_MS);
}

static void finish(Exec *exec)
{
    int signal = WIFSIGNALED(exec->wait_status) ? WTERMSIG(exec->wait_status) : 0;
    gboolean is_complete = exec->has_exited && !exec->end->timed_out;
    /* Whoever sets a time limit, or sends one of these, does not expect agentjail to wait. */
    gboolean in_haste = exec->end->timed_out || signal == SIGHUP || signal == SIGINT ||
                        signal == SIGQUIT || signal == SIGTERM;
    sigset_t ending;

    if (!is_complete)
        kill_session(exec);
    exec->end->outcome.signal_from_keyboard = aj_console_was_typed(exec->console, signal);
    aj_console_flush(exec->console, in_haste);

    aj_autofd int master = fcntl(aj_console_master(exec->console), F_DUPFD_CLOEXEC, 0);
    g_clear_pointer(&exec->console, aj_console_free);

    /* A signal must not just cut the output short, and leave the command's status as it is. */
    sigemptyset(&ending);
    sigaddset(&ending, SIGHUP);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGQUIT);
    sigaddset(&ending, SIGTERM);
    sigprocmask(SIG_UNBLOCK, &ending, NULL);
    aj_pipes_finish(exec->pipes, in_haste, exec->failure == NULL ? &exec->failure : NULL);
    if (is_complete)
        leave(exec, master);
}

static gboolean fail_to_execute(const Exec *exec, GError **error)
{
    const char *name = exec->request->command[0];

    if (exec->exec_failure == ENOENT)
        return aj_fail(error,
                       "%s: command not found in the jail; check its name, or let the jail read "
                       "it: agentjail grant --read PATH",
                       name);
    aj_error_set(error, exec->exec_failure, "cannot run %s", name);
    aj_error_add_cure(error, "it must be a program, with its x permission set");
    return FALSE;
}

static gboolean conclude(Exec *exec, GError **error)
{
    AjOutcome *outcome = &exec->end->outcome;

    if (exec->end->timed_out) {
        outcome->status = AJ_EXIT_TIME_LIMIT;
        return aj_fail(error, "the time limit of %s ended the command; raise it with --timeout",
                       exec->time_limit->value);
    }
    if (exec->failure != NULL) {
        g_propagate_error(error, g_steal_pointer(&exec->failure));
        return FALSE;
    }
    if (!exec->has_exited || exec->run_is_ending)
        return aj_fail(error, "run %s has ended, and this command with it; see agentjail log %s",
                       exec->request->run, exec->request->run);

    outcome->signal = WIFSIGNALED(exec->wait_status) ? WTERMSIG(exec->wait_status) : 0;
    outcome->status = outcome->signal != 0 ? 128 + outcome->signal : WEXITSTATUS(exec->wait_status);
    /* If a command rule refused the exec, the reason has been printed already. */
    return exec->exec_failure == 0 ||
           (exec->exec_failure == EPERM && exec->session.has_command_rules) ||
           fail_to_execute(exec, error);
}

gboolean aj_exec(const AjExecRequest *request, AjExecEnd *end, GError **error)
{
    Exec exec = { .request = request, .end = end };
    gboolean wants_terminal = FALSE;

    *end = (AjExecEnd){ .outcome.status = AJ_EXIT_FAILED };
    if (!aj_streams_check(error))
        return FALSE;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && request->capture == NULL; fd++)
        wants_terminal |= exec.is_terminal[fd] = isatty(fd);

    gboolean succeeded =
        aj_exec_session_open(&exec.session, request->store, request->run, *request->command,
                             request->directory, wants_terminal, error);
    exec.leader.control = exec.session.leader;
    if (succeeded && (succeeded = start(&exec, error))) {
        await_end(&exec);
        finish(&exec);
        succeeded = conclude(&exec, error);
    }
    g_clear_pointer(&exec.console, aj_console_free);
    g_clear_pointer(&exec.pipes, aj_pipes_free);
    g_clear_error(&exec.failure);
    aj_exec_session_clear(&exec.session);
    return succeeded;
}
