#include "console/job.h"

#include <glib-unix.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "common/error.h"
#include "common/fd.h"
#include "console/terminal.h"
#include "protocol/init_protocol.h"
#include "protocol/message.h"

enum {
    /* The least time between arming the wake-up and its signal, in which we must have stopped. */
    WAKE_MARGIN_US = 200000,
};

static const int handled_signals[] = {
    SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,  SIGUSR2,
    SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGWINCH, SIGPIPE,
};

typedef struct {
    AjJail *jail;
    const AjJobHooks *hooks;
    AjJobEnd *end;
    GError *failure;
    gboolean ending; /* it has had its SIGTERM */
    gboolean over;

    AjTerminal *terminal;
    gboolean wants_keyboard;
    gboolean has_keyboard;
    gboolean stop_was_asked;

    int signals;
    guint signal_watch;
    guint init_watch;
    guint time_watch;
    gint64 deadline; /* monotonic; 0 without a time limit */
    timer_t wake_up;
} Job;

/* Never waits. If init is gone, its socket says so by itself. */
static gboolean order(const Job *job, AjInitKind kind, int value)
{
    AjInitMessage message = { .kind = kind, .value = value };

    return aj_message_send(job->jail->control, &message, sizeof message, -1, MSG_DONTWAIT);
}

static void settle_keyboard(Job *job)
{
    if (job->terminal == NULL)
        return;
    job->has_keyboard = job->wants_keyboard && aj_terminal_take_keyboard(job->terminal);
    aj_terminal_copy_size(job->terminal);
}

static void resume(gpointer data)
{
    Job *job = data;

    job->hooks->before_resuming(job->hooks->data);
    settle_keyboard(job);
    order(job, AJ_INIT_RESUME, job->has_keyboard);
}

static void on_hang_up(gpointer job)
{
    order(job, AJ_INIT_SIGNAL_JOB, SIGHUP);
    order(job, AJ_INIT_RESUME, TRUE);
}

/* FALSE where the kernel ignored it, as it does in a group that no shell could continue. */
static gboolean stop_self(int signal, gboolean with_group)
{
    sigset_t only;

    sigemptyset(&only);
    sigaddset(&only, signal);
    kill(with_group ? 0 : getpid(), signal);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);

    sigemptyset(&only);
    sigaddset(&only, SIGCONT);
    return sigtimedwait(&only, NULL, &(struct timespec){ 0 }) == SIGCONT;
}

static gboolean is_overdue(const Job *job)
{
    return job->deadline != 0 && g_get_monotonic_time() >= job->deadline;
}

/* A command that stops itself stops us too, so the kernel must wake us for the deadline. */
static gboolean arm_wake_up(const Job *job)
{
    gint64 soonest = g_get_monotonic_time() + WAKE_MARGIN_US;
    gint64 moment = MAX(job->deadline, soonest);
    struct itimerspec when = { .it_value = { moment / G_USEC_PER_SEC,
                                             moment % G_USEC_PER_SEC * 1000 } };

    return job->deadline == 0 || timer_settime(job->wake_up, TIMER_ABSTIME, &when, NULL) == 0;
}

static void suspend(Job *job, int signal)
{
    /* Only the user's own Ctrl-Z may reach other processes, as it would have without us. */
    gboolean typed = job->terminal != NULL && aj_terminal_take_typed(job->terminal, VSUSP);
    gboolean for_terminal = signal == SIGTTIN || signal == SIGTTOU;

    job->stop_was_asked = FALSE;
    order(job, AJ_INIT_FREEZE, 0);
    if (job->terminal != NULL) {
        aj_terminal_flush(job->terminal, TRUE);
        aj_terminal_release_keyboard(job->terminal);
    }

    /* Never SIGSTOP, which would hold even where no shell is there to continue us. */
    gboolean stopped = !job->ending && !is_overdue(job) && arm_wake_up(job) &&
                       stop_self(for_terminal ? signal : SIGTSTP, typed && !for_terminal);
    /* Else the command would stop again at once, for ever. It gets a terminal with no keys. */
    if (!stopped && for_terminal)
        order(job, AJ_INIT_RESUME, TRUE);
    else
        resume(job);
}

static void on_command_stopped(Job *job, const AjInitMessage *report)
{
    if (job->ending || is_overdue(job) || (job->terminal == NULL && !job->stop_was_asked))
        return;

    job->wants_keyboard |= report->kind == AJ_INIT_WANTS_TERMINAL;
    if (report->kind == AJ_INIT_WANTS_TERMINAL && aj_terminal_is_foreground(job->terminal)) {
        settle_keyboard(job);
        order(job, AJ_INIT_RESUME, TRUE);
    } else {
        suspend(job, report->value);
    }
}

static gboolean on_init_message(int control, GIOCondition condition, gpointer data)
{
    Job *job = data;
    AjInitMessage message;
    aj_autofd int none = -1;

    (void)condition;
    if (!aj_message_receive(control, &message, sizeof message, &none, 0)) {
        job->over = TRUE;
        job->end->timed_out = is_overdue(job);
        if (!job->end->timed_out)
            aj_fail(&job->failure, "the jail's init was killed, and the command with it");
    } else if (message.kind == AJ_INIT_STOPPED || message.kind == AJ_INIT_WANTS_TERMINAL) {
        on_command_stopped(job, &message);
    } else if (message.kind == AJ_INIT_EXEC_FAILED) {
        job->end->exec_failure = message.value;
    } else {
        job->over = TRUE;
        job->end->wait_status = message.value;
        if (message.kind != AJ_INIT_EXITED)
            aj_fail(&job->failure, "%.*s", (int)sizeof message.text, message.text);
    }
    return G_SOURCE_CONTINUE;
}

static gboolean on_signal(int signals, GIOCondition condition, gpointer data)
{
    Job *job = data;
    struct signalfd_siginfo info;

    (void)condition;
    if (read(signals, &info, sizeof info) != sizeof info)
        return G_SOURCE_CONTINUE;

    int signal = (int)info.ssi_signo;
    switch (signal) {
    case SIGPIPE:
        break;
    case SIGCONT:
        resume(job);
        break;
    case SIGTTIN:
    case SIGTTOU:
        suspend(job, signal);
        break;
    case SIGWINCH:
        if (job->terminal != NULL)
            aj_terminal_copy_size(job->terminal);
        if (!job->has_keyboard)
            order(job, AJ_INIT_SIGNAL_JOB, signal);
        break;
    case SIGUSR1:
    case SIGUSR2:
        order(job, AJ_INIT_SIGNAL_COMMAND, signal);
        break;
    default:
        /* We cannot tell one sent to us from one sent to our group; these are meant for the job. */
        job->stop_was_asked |= signal == SIGTSTP;
        order(job, AJ_INIT_SIGNAL_JOB, signal);
        break;
    }
    return G_SOURCE_CONTINUE;
}

static gboolean on_grace_over(gpointer data)
{
    Job *job = data;

    job->time_watch = 0;
    job->end->wait_status = W_EXITCODE(0, SIGKILL);
    job->over = TRUE;
    return G_SOURCE_REMOVE;
}

static void begin_ending(Job *job)
{
    job->ending = TRUE;
    order(job, AJ_INIT_SIGNAL_ALL, SIGTERM);
    order(job, AJ_INIT_SIGNAL_ALL, SIGCONT);
    g_clear_handle_id(&job->time_watch, g_source_remove);
    job->time_watch = g_timeout_add(AJ_GRACE_MS, on_grace_over, job);
}

static gboolean on_time_limit(gpointer data)
{
    Job *job = data;

    job->end->timed_out = TRUE;
    begin_ending(job);
    return G_SOURCE_REMOVE;
}

static gboolean dispatch_once(GSource *source, GSourceFunc callback, gpointer data)
{
    (void)source;
    return callback(data);
}

static gboolean arm_time_limit(Job *job, gint64 milliseconds, GError **error)
{
    static GSourceFuncs at_ready_time = { .dispatch = dispatch_once };
    struct sigevent wake = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT };
    g_autoptr(GSource) limit = g_source_new(&at_ready_time, sizeof(GSource));

    job->deadline = g_get_monotonic_time() + milliseconds * 1000;
    g_source_set_ready_time(limit, job->deadline);
    g_source_set_callback(limit, on_time_limit, job, NULL);
    job->time_watch = g_source_attach(limit, NULL);
    return timer_create(CLOCK_MONOTONIC, &wake, &job->wake_up) == 0 ||
           aj_fail_errno(error, "cannot set the time limit");
}

static gboolean catch_signals(Job *job, GError **error)
{
    sigset_t handled;

    sigemptyset(&handled);
    for (gsize i = 0; i < G_N_ELEMENTS(handled_signals); i++)
        sigaddset(&handled, handled_signals[i]);
    sigprocmask(SIG_BLOCK, &handled, NULL);

    job->signals = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK);
    if (job->signals < 0)
        return aj_fail_errno(error, "cannot catch signals");
    job->signal_watch = g_unix_fd_add(job->signals, G_IO_IN, on_signal, job);
    return TRUE;
}

static gboolean start(Job *job, const AjLaunch *launch, int master, GError **error)
{
    static const AjTerminalEvents events = { on_hang_up, resume };
    gint64 time_limit = aj_policy_number(launch->plan->policy, AJ_SETTING_TIME);

    if (master >= 0 &&
        (job->terminal = aj_terminal_new(launch->is_terminal, master, &events, job, error)) == NULL)
        return FALSE;
    if (!catch_signals(job, error) ||
        (time_limit != AJ_NO_LIMIT && !arm_time_limit(job, time_limit, error)))
        return FALSE;

    /* In a pipeline a pager may own the keyboard, so it is taken only when the command asks. */
    job->wants_keyboard =
        launch->is_terminal[STDIN_FILENO] && !aj_terminal_in_pipeline(job->terminal);
    settle_keyboard(job);

    /* A pipe must close when the command closes it. */
    aj_fd_redirect_to_null(STDIN_FILENO);
    aj_fd_redirect_to_null(STDOUT_FILENO);

    job->init_watch = g_unix_fd_add(job->jail->control, G_IO_IN, on_init_message, job);
    return order(job, AJ_INIT_START, job->has_keyboard) ||
           aj_fail_errno(error, "cannot start the command");
}

static gboolean was_ended_by_key(const Job *job)
{
    int signal = WIFSIGNALED(job->end->wait_status) ? WTERMSIG(job->end->wait_status) : 0;

    return job->terminal != NULL && (signal == SIGINT || signal == SIGQUIT) &&
           aj_terminal_take_typed(job->terminal, signal == SIGINT ? VINTR : VQUIT);
}

gboolean aj_job_run(const AjLaunch *launch, AjJail *jail, int master, const AjJobHooks *hooks,
                    AjJobEnd *end, GError **error)
{
    Job job = { .jail = jail, .hooks = hooks, .end = end, .signals = -1 };

    *end = (AjJobEnd){ 0 };
    job.over = !start(&job, launch, master, &job.failure);
    while (!job.over) {
        g_main_context_iteration(NULL, TRUE);
        if (*hooks->stop_wanted && !job.ending)
            begin_ending(&job);
    }

    g_clear_handle_id(&job.init_watch, g_source_remove);
    g_clear_handle_id(&job.signal_watch, g_source_remove);
    g_clear_handle_id(&job.time_watch, g_source_remove);
    aj_fd_clear(&job.signals);

    aj_jail_destroy(jail);
    end->from_keyboard = was_ended_by_key(&job);
    if (job.terminal != NULL)
        aj_terminal_flush(job.terminal, end->timed_out || WIFSIGNALED(end->wait_status));
    g_clear_pointer(&job.terminal, aj_terminal_free);

    if (job.failure == NULL)
        return TRUE;
    g_propagate_error(error, job.failure);
    return FALSE;
}
