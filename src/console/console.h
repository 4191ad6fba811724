/* Makes a jailed command behave as the user's own job: its signals, Ctrl-Z, keyboard and screen. */
#pragma once

#include "jail/launch.h"
#include "store/store.h"

typedef struct AjConsole AjConsole;

typedef struct {
    const AjJail *jail;
    guint32 command;             /* its id in orders to init */
    const gboolean *is_terminal; /* for each standard stream */
    int master;                  /* the jail's terminal, which the console takes; or -1 */
    gint64 deadline;             /* the monotonic time by which we must run again; or 0 */
    void (*around_suspension)(gpointer data);
    gpointer data;
    const AjStore *store;
    const char *run;
} AjConsoleSetup;

/* Call it just before the command starts. It blocks the signals that it passes on. */
AjConsole *aj_console_new(const AjConsoleSetup *setup, GError **error);
void aj_console_free(AjConsole *console);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjConsole, aj_console_free)

gboolean aj_console_has_keyboard(const AjConsole *console);

/* The jail's terminal. It is -1 if there is none, and after a hang-up. */
int aj_console_master(const AjConsole *console);

/* Gives the command the keyboard, or suspends agentjail with it. */
void aj_console_command_stopped(AjConsole *console, int signal, gboolean wants_terminal);

/* The run is being ended, so agentjail must not be suspended any more. */
void aj_console_stay_awake(AjConsole *console);

/* Whether `signal`, which ended the command, came from the user's Ctrl-C or Ctrl-\. */
gboolean aj_console_was_typed(AjConsole *console, int signal);

/* Shows the last output. With `in_haste`, gives up on a terminal that accepts none. */
void aj_console_flush(AjConsole *console, gboolean in_haste);
