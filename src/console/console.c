#include "console/console.h"

#include <sys/signalfd.h>

#include "common/error.h"
#include "common/fd.h"
#include "console/terminal.h"
#include "store/live.h"

enum {
    /* The wake-up timer is set at least this far ahead, so that we have stopped when it fires. */
    WAKE_MARGIN_US = 200000,
};

static const int handled_signals[] = {
    SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,  SIGUSR2,
    SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGWINCH, SIGPIPE,
};

struct AjConsole {
    AjConsoleSetup setup;
    AjTerminal *terminal; /* NULL if no standard stream is a terminal */
    gboolean wants_keyboard;
    gboolean has_keyboard;
    gboolean stop_was_asked;
    gboolean stays_awake;
    int signals;
    guint signal_watch;
    timer_t wake_up;
};

static void order(const AjConsole *console, AjInitKind kind, int first, int second)
{
    aj_jail_order(console->setup.jail,
                  AJ_NUMBERS_FRAME(kind, console->setup.command, first, second));
}

static void update_keyboard(AjConsole *console)
{
    if (console->terminal == NULL)
        return;
    console->has_keyboard = console->wants_keyboard && aj_terminal_take_keyboard(console->terminal);
    aj_terminal_copy_size(console->terminal);
}

static void resume(gpointer data)
{
    AjConsole *console = data;

    console->setup.around_suspension(console->setup.data);
    update_keyboard(console);
    order(console, AJ_INIT_RESUME, console->has_keyboard, 0);
}

static void on_hang_up(gpointer console)
{
    order(console, AJ_INIT_SIGNAL, SIGHUP, AJ_SIGNAL_JOB);
    order(console, AJ_INIT_RESUME, TRUE, 0);
}

/* Returns FALSE if the kernel ignored the signal, as it does in an orphaned process group. */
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

static gboolean may_suspend(const AjConsole *console)
{
    gint64 deadline = console->setup.deadline;

    return !console->stays_awake && (deadline == 0 || g_get_monotonic_time() < deadline);
}

/* A command that stops itself stops us too, so a timer must continue us at the time limit. */
static gboolean arm_wake_up(const AjConsole *console)
{
    gint64 soonest = g_get_monotonic_time() + WAKE_MARGIN_US;
    gint64 moment = MAX(console->setup.deadline, soonest);
    struct itimerspec when = { .it_value = { moment / G_USEC_PER_SEC,
                                             moment % G_USEC_PER_SEC * 1000 } };

    return console->setup.deadline == 0 ||
           timer_settime(console->wake_up, TIMER_ABSTIME, &when, NULL) == 0;
}

static void suspend(AjConsole *console, int signal)
{
    AjTerminal *terminal = console->terminal;
    /* Only a Ctrl-Z that the user typed may stop the rest of our process group. */
    gboolean typed = terminal != NULL && aj_terminal_take_typed(terminal, VSUSP);
    gboolean for_terminal = signal == SIGTTIN || signal == SIGTTOU;

    console->stop_was_asked = FALSE;
    order(console, AJ_INIT_FREEZE, 0, 0);
    console->setup.around_suspension(console->setup.data);
    if (terminal != NULL) {
        aj_terminal_flush(terminal, TRUE);
        aj_terminal_release_keyboard(terminal);
    }

    /* Never SIGSTOP, which would stop us even where no shell is there to continue us. */
    gboolean stopped = may_suspend(console) && arm_wake_up(console) &&
                       stop_self(for_terminal ? signal : SIGTSTP, typed && !for_terminal);
    /* Resumed in the background, the command would stop again, so it gets a keyless terminal. */
    if (!stopped && for_terminal)
        order(console, AJ_INIT_RESUME, TRUE, 0);
    else
        resume(console);
}

void aj_console_command_stopped(AjConsole *console, int signal, gboolean wants_terminal)
{
    if (!may_suspend(console) || (console->terminal == NULL && !console->stop_was_asked))
        return;

    console->wants_keyboard |= wants_terminal;
    if (wants_terminal && aj_terminal_is_foreground(console->terminal)) {
        /* A fork that is under way during SIGCONT gives a stopped child, so all must halt first. */
        order(console, AJ_INIT_FREEZE, 0, 0);
        update_keyboard(console);
        order(console, AJ_INIT_RESUME, TRUE, 0);
    } else {
        suspend(console, signal);
    }
}

static gboolean on_signal(int signals, GIOCondition condition, gpointer data)
{
    AjConsole *console = data;
    struct signalfd_siginfo info;

    (void)condition;
    if (read(signals, &info, sizeof info) != sizeof info)
        return G_SOURCE_CONTINUE;

    int signal = (int)info.ssi_signo;
    switch (signal) {
    case SIGPIPE:
        break;
    case SIGCONT:
        resume(console);
        break;
    case SIGTTIN:
    case SIGTTOU:
        suspend(console, signal);
        break;
    case SIGWINCH:
        if (console->terminal != NULL)
            aj_terminal_copy_size(console->terminal);
        if (!console->has_keyboard)
            order(console, AJ_INIT_SIGNAL, signal, AJ_SIGNAL_JOB);
        break;
    case SIGUSR1:
    case SIGUSR2:
        order(console, AJ_INIT_SIGNAL, signal, AJ_SIGNAL_COMMAND);
        break;
    default:
        /* These signals are usually sent to a whole process group, so the whole job gets them. */
        console->stop_was_asked |= signal == SIGTSTP;
        order(console, AJ_INIT_SIGNAL, signal, AJ_SIGNAL_JOB);
        break;
    }
    return G_SOURCE_CONTINUE;
}

static gboolean catch_signals(AjConsole *console, GError **error)
{
    struct sigevent wake = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT };
    sigset_t handled;

    sigemptyset(&handled);
    for (gsize i = 0; i < G_N_ELEMENTS(handled_signals); i++)
        sigaddset(&handled, handled_signals[i]);
    sigprocmask(SIG_BLOCK, &handled, NULL);

    console->signals = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK);
    if (console->signals < 0)
        return aj_fail_errno(error, "cannot catch signals");
    console->signal_watch = g_unix_fd_add(console->signals, G_IO_IN, on_signal, console);
    return console->setup.deadline == 0 ||
           timer_create(CLOCK_MONOTONIC, &wake, &console->wake_up) == 0 ||
           aj_fail_errno(error, "cannot set the time limit");
}

static void on_paste_key(gpointer data)
{
    const AjConsole *console = data;

    aj_live_note_paste_key(console->setup.store, console->setup.run);
}

AjConsole *aj_console_new(const AjConsoleSetup *setup, GError **error)
{
    static const AjTerminalEvents events = { on_hang_up, resume, on_paste_key };
    g_autoptr(AjConsole) console = g_new(AjConsole, 1);

    *console = (AjConsole){ .setup = *setup, .signals = -1 };
    if (setup->master >= 0 &&
        (console->terminal =
             aj_terminal_new(setup->is_terminal, setup->master, &events, console, error)) == NULL)
        return NULL;
    if (!catch_signals(console, error))
        return NULL;

    /* In a pipeline a pager may own the keyboard, so it is taken only when the command reads it. */
    console->wants_keyboard =
        setup->is_terminal[STDIN_FILENO] && !aj_terminal_in_pipeline(console->terminal);
    update_keyboard(console);

    /* A pipe must close when the command closes it. */
    aj_fd_redirect_to_null(STDIN_FILENO);
    aj_fd_redirect_to_null(STDOUT_FILENO);
    return g_steal_pointer(&console);
}

void aj_console_free(AjConsole *console)
{
    g_clear_handle_id(&console->signal_watch, g_source_remove);
    aj_fd_clear(&console->signals);
    g_clear_pointer(&console->terminal, aj_terminal_free);
    g_free(console);
}

gboolean aj_console_has_keyboard(const AjConsole *console)
{
    return console->has_keyboard;
}

int aj_console_master(const AjConsole *console)
{
    return console->terminal == NULL ? -1 : aj_terminal_master(console->terminal);
}

void aj_console_stay_awake(AjConsole *console)
{
    console->stays_awake = TRUE;
}

gboolean aj_console_was_typed(AjConsole *console, int signal)
{
    return console->terminal != NULL && (signal == SIGINT || signal == SIGQUIT) &&
           aj_terminal_take_typed(console->terminal, signal == SIGINT ? VINTR : VQUIT);
}

void aj_console_flush(AjConsole *console, gboolean in_haste)
{
    if (console->terminal != NULL)
        aj_terminal_flush(console->terminal, in_haste);
}
