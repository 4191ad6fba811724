#include "console/modes.h"

#include <stdlib.h>
#include <string.h>

#define CSI "\033["

static const struct {
    guint number;
    gboolean is_on_by_default;
} private_modes[] = {
    { 1, FALSE },    /* application cursor keys */
    { 5, FALSE },    /* reverse video */
    { 7, TRUE },     /* long lines wrap */
    { 9, FALSE },    /* reports of mouse presses */
    { 25, TRUE },    /* the cursor is visible */
    { 1000, FALSE }, /* reports of mouse presses and releases */
    { 1002, FALSE }, /* and of drags */
    { 1003, FALSE }, /* and of all movements */
    { 1004, FALSE }, /* reports of focus */
    { 1005, FALSE }, /* mouse reports in UTF-8 */
    { 1006, FALSE }, /* in decimal */
    { 1015, FALSE }, /* as urxvt writes them */
    { 1016, FALSE }, /* in pixels */
    { 2004, FALSE }, /* bracketed paste */
    { 2026, FALSE }, /* a synchronized update is under way */
    { 2031, FALSE }, /* reports of the colour scheme */
    { 2048, FALSE }, /* reports of the size */
};

/* Returns the parameter at `index` in a list such as "1;2", or 0 if there is none. */
static guint parameter(const char *list, guint index)
{
    for (; index > 0 && list != NULL; index--)
        if ((list = strchr(list, ';')) != NULL)
            list++;
    return list == NULL ? 0 : (guint)MIN(strtoul(list, NULL, 10), G_MAXUINT16);
}

static gboolean is_alternate_screen(guint mode)
{
    return mode == 47 || mode == 1047 || mode == 1049;
}

static void note_private_modes(AjModes *modes, const char *list, gboolean on)
{
    for (guint index = 0, number; (number = parameter(list, index)) != 0; index++) {
        if (is_alternate_screen(number))
            modes->is_alternate = on;
        for (gsize i = 0; i < G_N_ELEMENTS(private_modes); i++)
            if (private_modes[i].number == number)
                modes->switched = (modes->switched & ~(1U << i)) |
                                  (guint32)(on != private_modes[i].is_on_by_default) << i;
    }
}

static void note_keyboard(AjKeyboardStack *stack, char action, const char *list)
{
    guint value = parameter(list, 0);
    guint how = parameter(list, 1);
    guint8 *top = &stack->flags[stack->depth];

    if (action == '>') {
        stack->depth = MIN(stack->depth + 1, AJ_MODES_KEYBOARD_DEPTH - 1);
        stack->flags[stack->depth] = (guint8)value;
    } else if (action == '<' && MAX(value, 1) > stack->depth) {
        *stack = (AjKeyboardStack){ 0 };
    } else if (action == '<') {
        stack->depth -= MAX(value, 1);
    } else if (action == '=') {
        *top = (guint8)(how == 2 ? *top | value : how == 3 ? *top & ~value : value);
    }
}

void aj_modes_note(AjModes *modes, const char *code)
{
    if (strcmp(code, "c") == 0)
        *modes = (AjModes){ 0 };
    else if (strcmp(code, "=") == 0 || strcmp(code, ">") == 0)
        modes->has_keypad = *code == '=';
    if (code[0] != '[' || code[1] == '\0')
        return;

    char final = code[strlen(code) - 1];
    if (code[1] == '?' && (final == 'h' || final == 'l'))
        note_private_modes(modes, code + 2, final == 'h');
    else if (final == 'u')
        note_keyboard(&modes->keyboards[modes->is_alternate], code[1], code + 2);
    else if (code[1] == '>' && final == 'm' && parameter(code + 2, 0) == 4)
        modes->other_keys = parameter(code + 2, 1);
    else if (g_str_has_suffix(code, " q"))
        modes->cursor_shape = parameter(code + 1, 0);
}

gboolean aj_code_only_draws(const char *code)
{
    /* Of the codes that are no control sequence: strings, a query, and the keypad's mode. */
    if (code[0] != '[')
        return strchr("]P_^XZ=>", code[0]) == NULL;
    if (code[1] == '?')
        return is_alternate_screen(parameter(code + 2, 0)) &&
               strchr("hl", code[2 + strspn(code + 2, "0123456789")]) != NULL;

    char final = code[1 + strspn(code + 1, "0123456789;:")];
    return strchr("@ABCDEFGHIJKLMPSTXZ`abdefgmrsu", final) != NULL || strcmp(code, "[4h") == 0 ||
           strcmp(code, "[4l") == 0;
}

static void set_keyboard(const AjKeyboardStack *stack, GString *codes)
{
    if (stack->flags[0] != 0)
        g_string_append_printf(codes, CSI "=%uu", stack->flags[0]);
    for (guint i = 1; i <= stack->depth; i++)
        g_string_append_printf(codes, CSI ">%uu", stack->flags[i]);
}

static void reset_keyboard(const AjKeyboardStack *stack, GString *codes)
{
    if (stack->depth > 0)
        g_string_append_printf(codes, CSI "<%uu", stack->depth);
    if (stack->flags[0] != 0)
        g_string_append(codes, CSI "=0u");
}

/* Appends a code for each mode that differs from its default: to that default, or away from it. */
static void switch_modes(const AjModes *modes, gboolean away, GString *codes)
{
    for (gsize i = 0; i < G_N_ELEMENTS(private_modes); i++)
        if (modes->switched & (1U << i))
            g_string_append_printf(codes, CSI "?%u%c", private_modes[i].number,
                                   private_modes[i].is_on_by_default != away ? 'h' : 'l');
    if (modes->has_keypad)
        g_string_append(codes, away ? "\033=" : "\033>");
    if (modes->other_keys != 0)
        g_string_append_printf(codes, CSI ">4;%um", away ? modes->other_keys : 0);
    if (modes->cursor_shape != 0)
        g_string_append_printf(codes, CSI "%u q", away ? modes->cursor_shape : 0);
}

void aj_modes_set(const AjModes *modes, const GString *drawing, GString *codes)
{
    if (modes->is_alternate) {
        set_keyboard(&modes->keyboards[FALSE], codes);
        g_string_append(codes, CSI "?1049h");
    }
    g_string_append_len(codes, drawing->str, (gssize)drawing->len);
    set_keyboard(&modes->keyboards[modes->is_alternate], codes);
    switch_modes(modes, TRUE, codes);
}

void aj_modes_reset(AjModes *modes, GString *codes)
{
    switch_modes(modes, FALSE, codes);
    if (modes->is_alternate) {
        reset_keyboard(&modes->keyboards[TRUE], codes);
        g_string_append(codes, CSI "?1049l");
    }
    reset_keyboard(&modes->keyboards[FALSE], codes);
    /* The scrolling region, whose reset moves the cursor; then insertion, colours and the font. */
    g_string_append(codes, "\0337" CSI "r\0338" CSI "4l" CSI "m\033(B\017");
    *modes = (AjModes){ 0 };
}
