/* The relay between the user's terminal and the jail's own. */
#pragma once

#include <glib.h>
#include <termios.h>

typedef struct AjTerminal AjTerminal;

typedef struct {
    void (*hung_up)(gpointer data);
    /* We are in the foreground again. A shell's `fg` sends no signal to a running job. */
    void (*came_forward)(gpointer data);
    /* The user has pressed the paste key, which the jail has not got yet. */
    void (*wants_paste)(gpointer data);
} AjTerminalEvents;

/* Takes `master`, and gives it the user's modes and size. */
AjTerminal *aj_terminal_new(const gboolean is_terminal[3], int master,
                            const AjTerminalEvents *events, gpointer data, GError **error);

/* Shows the last output. With `in_haste`, gives up on a terminal that accepts none. */
void aj_terminal_flush(AjTerminal *terminal, gboolean in_haste);

/* Restores the user's modes. */
void aj_terminal_free(AjTerminal *terminal);

/* The jail's terminal, or -1 after a hang-up. */
int aj_terminal_master(const AjTerminal *terminal);

/* Whether other commands of a pipeline share the terminal. */
gboolean aj_terminal_in_pipeline(const AjTerminal *terminal);

gboolean aj_terminal_is_foreground(const AjTerminal *terminal);

/* Starts relaying keys in raw mode. In the background, returns FALSE; `came_forward` follows. */
gboolean aj_terminal_take_keyboard(AjTerminal *terminal);

/* Stops reading, and restores the user's modes. */
void aj_terminal_release_keyboard(AjTerminal *terminal);

void aj_terminal_copy_size(const AjTerminal *terminal);

/* Whether the user has just typed VINTR, VQUIT or VSUSP. The key is then forgotten. */
gboolean aj_terminal_take_typed(AjTerminal *terminal, int special_key);
