/* Tells the user's keys and clicks from the terminal's own replies, which a jail can provoke. */
#pragma once

#include <glib.h>

/* It starts as all zeros. */
typedef struct {
    char code[32]; /* the unfinished code, from its ESC */
    gsize length;
    guint mouse_bytes; /* how many bytes of an old-style mouse report are still to come */
    gboolean in_paste; /* inside a bracketed paste, whose bytes are no keys */
    gboolean paste_is_empty;
    gint64 expires;
} AjKeyPresses;

/*
 * Notes one read from the terminal. `now` is the monotonic time. Returns TRUE if it has a key with
 * which the user asks a program to paste.
 */
gboolean aj_key_presses_note(AjKeyPresses *presses, const char *input, gsize length, gint64 now);

/* Whether the user has pressed a key or a mouse button in the last two seconds. */
gboolean aj_key_presses_are_recent(const AjKeyPresses *presses, gint64 now);
