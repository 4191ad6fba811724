#include "run/exec_client.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/process.h"
#include "common/text.h"
#include "jail/prompt.h"
#include "jail/streams.h"
#include "run/exec_session.h"
#include "run/time_limit.h"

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
    AjTimeLimit limit;
    const char *limit_text;
    guint linger_timer;

    gboolean has_exited;
    gboolean is_over;
    gboolean run_is_ending;
    gboolean was_suspended;
    AjJobEnd job;
    GError *failure;
} Exec;

static gboolean stop_lingering(gpointer data)
{
    ((Exec *)data)->is_over = TRUE;
    return G_SOURCE_CONTINUE;
}

static gboolean on_frame(int leader, GIOCondition condition, gpointer data)
{
    Exec *exec = data;
    g_auto(AjFrame) frame = { 0 };

    (void)condition;
    if (!aj_frame_receive(leader, &frame, NULL)) {
        exec->is_over = TRUE;
        if (!exec->has_exited)
            aj_time_limit_note_closed(&exec->limit);
    } else if (frame.kind == AJ_INIT_STOPPED) {
        aj_console_command_stopped(exec->console, (int)aj_frame_number(&frame, 0),
                                   aj_frame_number(&frame, 1) != 0);
    } else if (frame.kind == AJ_INIT_ENDING) {
        exec->run_is_ending = !exec->has_exited;
    } else if (frame.kind == AJ_INIT_EXITED) {
        exec->has_exited = TRUE;
        exec->job.wait_status = (int)aj_frame_number(&frame, 0);
        exec->job.exec_failure = (int)aj_frame_number(&frame, 1);
        aj_time_limit_cancel(&exec->limit);
        if (exec->linger_timer == 0)
            exec->linger_timer = g_timeout_add(LINGER_MS, stop_lingering, exec);
    } else if (frame.kind != AJ_INIT_STARTED) {
        exec->is_over = TRUE;
        aj_fail(&exec->failure, "%s",
                frame.kind == AJ_INIT_FAILED ? frame.body
                                             : "this jail belongs to another version of agentjail");
    }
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

static gboolean is_finished(const Exec *exec)
{
    return exec->is_over || exec->limit.grace_is_over ||
           (exec->has_exited && aj_pipes_output(exec->pipes, STDOUT_FILENO) < 0 &&
            aj_pipes_output(exec->pipes, STDERR_FILENO) < 0);
}

static void await_end(Exec *exec)
{
    guint frames = g_unix_fd_add(exec->leader.control, G_IO_IN, on_frame, exec);
    guint check = exec->is_terminal[STDERR_FILENO]
                      ? g_timeout_add_seconds(SUSPENSION_CHECK_S, check_suspension, exec)
                      : 0;

    while (!is_finished(exec))
        g_main_context_iteration(NULL, TRUE);
    exec->end->timed_out = exec->job.timed_out = exec->limit.was_reached;
    aj_time_limit_cancel(&exec->limit);
    g_clear_handle_id(&exec->linger_timer, g_source_remove);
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

/* If the leader has gone, await_end() finds out why. */
static void set_time_limit(Exec *exec)
{
    const GPtrArray *options = exec->request->options;
    const AjRule *rule = NULL;

    for (guint i = 0; i < options->len; i++)
        if (aj_rule_is_setting(options->pdata[i], AJ_SETTING_TIME))
            rule = options->pdata[i];
    exec->limit.jail = &exec->leader;
    if (rule != NULL) {
        exec->limit_text = rule->value;
        aj_time_limit_set(&exec->limit, rule->number);
    }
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

    exec->console = exec->limit.console =
        aj_console_new(&(AjConsoleSetup){ .jail = &exec->leader,
                                          .command = AJ_MAIN_COMMAND,
                                          .is_terminal = exec->is_terminal,
                                          .master = aj_fd_steal(&session->master),
                                          .deadline = exec->limit.deadline,
                                          .around_suspension = do_nothing,
                                          .store = exec->request->store,
                                          .run = exec->request->run },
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
    int signal = aj_job_end_signal(&exec->job);
    gboolean is_complete = exec->has_exited && !exec->end->timed_out;
    /* Whoever sets a time limit, or sends one of these, does not expect agentjail to wait. */
    gboolean in_haste = exec->end->timed_out || signal == SIGHUP || signal == SIGINT ||
                        signal == SIGQUIT || signal == SIGTERM;
    sigset_t ending;

    if (!is_complete)
        kill_session(exec);
    exec->job.from_keyboard = aj_console_was_typed(exec->console, signal);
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

static gboolean conclude(Exec *exec, GError **error)
{
    const char *name = exec->request->command[0];
    g_autofree char *if_missing =
        g_strdup_printf("%s: command not found in the jail; check its name, or let the jail read "
                        "it: agentjail grant --read PATH",
                        name);
    AjOutcomeTexts texts = { name, if_missing, exec->limit_text, exec->session.has_command_rules };

    if (!exec->job.timed_out && exec->failure != NULL) {
        g_propagate_error(error, g_steal_pointer(&exec->failure));
        return FALSE;
    }
    if (!exec->job.timed_out && (!exec->has_exited || exec->run_is_ending))
        return aj_fail(error, "run %s has ended, and this command with it; see agentjail log %s",
                       exec->request->run, exec->request->run);
    return aj_outcome_conclude(&exec->job, &texts, &exec->end->outcome, error);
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
    aj_time_limit_cancel(&exec.limit);
    g_clear_pointer(&exec.console, aj_console_free);
    g_clear_pointer(&exec.pipes, aj_pipes_free);
    g_clear_error(&exec.failure);
    aj_exec_session_clear(&exec.session);
    return succeeded;
}
