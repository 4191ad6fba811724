/*
 * Follows the modes that a program sets in its terminal: the alternate screen, the mouse, the
 * keyboard's protocols and so on. They can then be set in a second terminal, and taken back there.
 */
#pragma once

#include <glib.h>

enum {
    AJ_MODES_KEYBOARD_DEPTH = 16,
};

/* The flags of kitty's keyboard protocol. Each of the two screens has such a stack. */
typedef struct {
    guint8 flags[AJ_MODES_KEYBOARD_DEPTH];
    guint depth; /* the number of pushes, and so the index of the flags in force */
} AjKeyboardStack;

/* It starts as all zeros, which stands for a terminal's defaults. */
typedef struct {
    guint32 switched; /* a bit for each private mode that differs from its default */
    gboolean is_alternate;
    gboolean has_keypad;
    guint other_keys; /* xterm's modifyOtherKeys */
    guint cursor_shape;
    AjKeyboardStack keyboards[2]; /* indexed by `is_alternate` */
} AjModes;

/* `code` is as aj_escape_code_judge() takes it. */
void aj_modes_note(AjModes *modes, const char *code);

/* Whether the code only draws. Sent again later, it asks nothing and changes no key or click. */
gboolean aj_code_only_draws(const char *code);

/* Appends codes that set the modes. `drawing` goes between them, on the right screen. */
void aj_modes_set(const AjModes *modes, const GString *drawing, GString *codes);

/* Appends codes that lead back to the defaults, and clears `modes`. */
void aj_modes_reset(AjModes *modes, GString *codes);
