#include "console/terminal.h"

#include <glib-unix.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/pump.h"
#include "console/key_presses.h"
#include "console/output_filter.h"

enum {
    /* In the background: how long to ignore the keyboard after keys meant for another job. */
    BACKGROUND_PAUSE_MS = 100,
    STALL_MS = 500,
    /* How long a command may take to act on Ctrl-C or Ctrl-Z. */
    KEY_MEMORY_US = 5000000,
};

struct AjTerminal {
    int keyboard;
    int screen;
    int master;
    AjPump *keys; /* only while we have the keyboard */
    AjPump *output;
    AjOutputFilter filter;
    GString *shown; /* the latest block of output, filtered */
    AjKeyPresses presses;
    struct termios saved;     /* the user's modes */
    struct termios raw;       /* what we put in their place */
    struct termios inherited; /* what we gave the jail */
    gboolean in_pipeline;
    char last_key;
    gint64 last_key_expires;
    guint foreground_watch;
    const AjTerminalEvents *events;
    gpointer data;
};

/* Opens the terminal anew, so that O_NONBLOCK does not affect the shell's descriptor. */
static int reopen(int fd)
{
    const int flags = O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC;
    g_autofree char *path = aj_fd_path(fd);
    int own = open(path, flags);

    if (own < 0 && tcgetsid(fd) == getsid(0)) /* After su(1) the device is another user's. */
        own = open("/dev/tty", flags);
    return own >= 0 ? own : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

static gboolean same_modes(const struct termios *a, const struct termios *b)
{
    return a->c_iflag == b->c_iflag && a->c_oflag == b->c_oflag && a->c_lflag == b->c_lflag &&
           memcmp(a->c_cc, b->c_cc, sizeof a->c_cc) == 0;
}

static void on_pump_ended(gpointer data)
{
    AjTerminal *terminal = data;
    struct pollfd screen = { terminal->screen, 0, 0 };

    /* Only a hang-up of the user's terminal matters here: the jail's side closes with the jail. */
    if (poll(&screen, 1, 0) <= 0 || terminal->master < 0)
        return;
    g_clear_pointer(&terminal->keys, aj_pump_free);
    g_clear_pointer(&terminal->output, aj_pump_free);
    aj_fd_clear(&terminal->master);
    terminal->events->hung_up(terminal->data);
}

static gboolean is_pipe(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

static const char *note_keys(char *keys, gsize *length, gpointer data)
{
    AjTerminal *terminal = data;

    terminal->last_key = keys[*length - 1];
    terminal->last_key_expires = g_get_monotonic_time() + KEY_MEMORY_US;
    /* By not reading, a jail could keep a paste key waiting until something else is copied. */
    if (aj_key_presses_note(&terminal->presses, keys, *length, g_get_monotonic_time()) &&
        !aj_pump_is_behind(terminal->keys))
        terminal->events->wants_paste(terminal->data);
    return keys;
}

/* Where both terminals turn a newline into CR LF, the first CR is taken out again. */
static gsize undo_second_return(const AjTerminal *terminal, char *output, gsize length)
{
    const tcflag_t translating = OPOST | ONLCR;
    struct termios ours;
    struct termios jails;
    gsize kept = 0;

    if (tcgetattr(terminal->screen, &ours) < 0 || (ours.c_oflag & translating) != translating ||
        tcgetattr(terminal->master, &jails) < 0 || (jails.c_oflag & translating) != translating)
        return length;

    for (gsize i = 0; i < length; i++)
        if (output[i] != '\r' || i + 1 == length || output[i + 1] != '\n')
            output[kept++] = output[i];
    return kept;
}

static const char *filter_output(char *output, gsize *length, gpointer data)
{
    AjTerminal *terminal = data;

    aj_output_filter(&terminal->filter, output, undo_second_return(terminal, output, *length),
                     aj_key_presses_are_recent(&terminal->presses, g_get_monotonic_time()),
                     g_string_truncate(terminal->shown, 0));
    *length = terminal->shown->len;
    return terminal->shown->str;
}

static gboolean pass_modes_on(AjTerminal *terminal, const struct termios *modes)
{
    struct termios given = *modes;

    /* TOSTOP would stop a command that is in the background only to keep it from the keyboard. */
    given.c_lflag &= ~TOSTOP;
    return tcsetattr(terminal->master, TCSANOW, &given) == 0 &&
           tcgetattr(terminal->master, &terminal->inherited) == 0;
}

AjTerminal *aj_terminal_new(const gboolean is_terminal[3], int master,
                            const AjTerminalEvents *events, gpointer data, GError **error)
{
    int screen = is_terminal[STDOUT_FILENO]   ? STDOUT_FILENO
                 : is_terminal[STDERR_FILENO] ? STDERR_FILENO
                                              : STDIN_FILENO;
    AjTerminal *terminal = g_new(AjTerminal, 1);

    *terminal = (AjTerminal){
        .keyboard = reopen(is_terminal[STDIN_FILENO] ? STDIN_FILENO : screen),
        .screen = reopen(screen),
        .master = master,
        .shown = g_string_new(NULL),
        .in_pipeline = is_pipe(STDOUT_FILENO) || is_pipe(STDERR_FILENO),
        .events = events,
        .data = data,
    };
    if (terminal->screen < 0 || tcgetattr(terminal->keyboard, &terminal->saved) < 0 ||
        !pass_modes_on(terminal, &terminal->saved)) {
        aj_fail_errno(error, "cannot set up the terminal");
        aj_terminal_free(terminal);
        return NULL;
    }

    aj_terminal_copy_size(terminal);
    terminal->output =
        aj_pump_new(master, terminal->screen, filter_output, on_pump_ended, terminal);
    return terminal;
}

void aj_terminal_flush(AjTerminal *terminal, gboolean in_haste)
{
    if (terminal->output != NULL)
        aj_pump_drain(terminal->output, in_haste ? STALL_MS : -1);
}

int aj_terminal_master(const AjTerminal *terminal)
{
    return terminal->master;
}

gboolean aj_terminal_in_pipeline(const AjTerminal *terminal)
{
    return terminal->in_pipeline;
}

void aj_terminal_free(AjTerminal *terminal)
{
    aj_terminal_release_keyboard(terminal);
    g_clear_pointer(&terminal->output, aj_pump_free);
    aj_fd_clear(&terminal->keyboard);
    aj_fd_clear(&terminal->screen);
    aj_fd_clear(&terminal->master);
    g_string_free(terminal->shown, TRUE);
    g_free(terminal);
}

gboolean aj_terminal_is_foreground(const AjTerminal *terminal)
{
    pid_t group = tcgetpgrp(terminal->keyboard);

    /* A terminal that is not our controlling one has no background for us. */
    return group == getpgrp() || (group < 0 && errno == ENOTTY);
}

static gboolean check_foreground(gpointer data);

static gboolean on_keys_in_background(int keyboard, GIOCondition condition, gpointer data)
{
    AjTerminal *terminal = data;

    (void)keyboard;
    terminal->foreground_watch = 0;
    if (aj_terminal_is_foreground(terminal))
        terminal->events->came_forward(terminal->data);
    else if (condition == G_IO_IN)
        terminal->foreground_watch = g_timeout_add(BACKGROUND_PAUSE_MS, check_foreground, terminal);
    return G_SOURCE_REMOVE;
}

static gboolean check_foreground(gpointer data)
{
    AjTerminal *terminal = data;

    terminal->foreground_watch = 0;
    if (aj_terminal_is_foreground(terminal))
        terminal->events->came_forward(terminal->data);
    else
        terminal->foreground_watch =
            g_unix_fd_add(terminal->keyboard, G_IO_IN, on_keys_in_background, terminal);
    return G_SOURCE_REMOVE;
}

static gboolean make_raw(AjTerminal *terminal)
{
    struct termios now;

    if (tcgetattr(terminal->keyboard, &now) < 0)
        return FALSE;
    if (terminal->keys != NULL && same_modes(&now, &terminal->raw))
        return TRUE;

    /* If we started in the background, the saved modes were those of the shell's line editor. */
    terminal->saved = now;
    if (tcgetattr(terminal->master, &now) == 0 && same_modes(&now, &terminal->inherited))
        pass_modes_on(terminal, &terminal->saved);

    terminal->raw = terminal->saved;
    cfmakeraw(&terminal->raw);
    terminal->raw.c_cflag = terminal->saved.c_cflag;
    if (terminal->in_pipeline) /* The pipeline's other commands still need LF turned into CR LF. */
        terminal->raw.c_oflag = terminal->saved.c_oflag;
    return tcsetattr(terminal->keyboard, TCSANOW, &terminal->raw) == 0;
}

gboolean aj_terminal_take_keyboard(AjTerminal *terminal)
{
    if (terminal->master < 0)
        return FALSE;
    if (!aj_terminal_is_foreground(terminal)) {
        aj_terminal_release_keyboard(terminal);
        terminal->foreground_watch =
            g_unix_fd_add(terminal->keyboard, G_IO_IN, on_keys_in_background, terminal);
        return FALSE;
    }

    g_clear_handle_id(&terminal->foreground_watch, g_source_remove);
    if (!make_raw(terminal))
        return FALSE;
    aj_terminal_copy_size(terminal);
    if (terminal->keys == NULL)
        terminal->keys =
            aj_pump_new(terminal->keyboard, terminal->master, note_keys, on_pump_ended, terminal);
    return TRUE;
}

void aj_terminal_release_keyboard(AjTerminal *terminal)
{
    struct termios now;

    g_clear_handle_id(&terminal->foreground_watch, g_source_remove);
    if (terminal->keys == NULL)
        return;

    g_clear_pointer(&terminal->keys, aj_pump_free);
    /* If another program has changed the modes since, leave them as they are. */
    if (tcgetattr(terminal->keyboard, &now) == 0 && same_modes(&now, &terminal->raw))
        tcsetattr(terminal->keyboard, TCSANOW, &terminal->saved);
}

void aj_terminal_copy_size(const AjTerminal *terminal)
{
    struct winsize size;

    if (ioctl(terminal->screen, TIOCGWINSZ, &size) == 0)
        ioctl(terminal->master, TIOCSWINSZ, &size);
}

gboolean aj_terminal_take_typed(AjTerminal *terminal, int special_key)
{
    gboolean typed = (cc_t)terminal->last_key == terminal->saved.c_cc[special_key] &&
                     g_get_monotonic_time() < terminal->last_key_expires;

    terminal->last_key_expires = 0;
    return typed;
}
