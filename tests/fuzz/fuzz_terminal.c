/* What a jail prints on its terminal, and what the user's terminal sends back. */
#include "console/key_presses.h"
#include "console/modes.h"
#include "console/output_filter.h"
#include "fuzz.h"

static GString *filtered(const char *output, gsize length, gsize piece, gboolean may_copy)
{
    AjOutputFilter filter = { 0 };
    GString *shown = g_string_new(NULL);

    for (gsize at = 0; at < length; at += piece)
        aj_output_filter(&filter, output + at, MIN(piece, length - at), may_copy, shown);
    return shown;
}

static gboolean has(const GString *shown, const char *code)
{
    return memmem(shown->str, shown->len, code, strlen(code)) != NULL;
}

static gboolean note_code(const char *code, gpointer modes)
{
    aj_modes_note(modes, code);
    return aj_code_only_draws(code);
}

/* Returns what a started jail's record would keep of `output`. */
static GString *follow(AjModes *modes, const GString *output)
{
    AjOutputFilter filter = { .accepts = note_code, .data = modes };
    GString *drawing = g_string_new(NULL);

    aj_output_filter(&filter, output->str, output->len, FALSE, drawing);
    return drawing;
}

static guint keyboard_flags(const AjModes *modes)
{
    const AjKeyboardStack *stack = &modes->keyboards[modes->is_alternate];

    return stack->flags[stack->depth];
}

static gboolean same_modes(const AjModes *a, const AjModes *b)
{
    return a->switched == b->switched && a->is_alternate == b->is_alternate &&
           a->has_keypad == b->has_keypad && a->other_keys == b->other_keys &&
           a->cursor_shape == b->cursor_shape && keyboard_flags(a) == keyboard_flags(b);
}

/* A terminal that attaches gets the jail's modes, and loses them when it detaches. */
static void check_modes(const GString *output)
{
    AjModes jail = { 0 };
    AjModes attached = { 0 };
    g_autoptr(GString) drawing = follow(&jail, output);
    g_autoptr(GString) codes = g_string_new(NULL);

    require(!has(drawing, "\033[6n") && !has(drawing, "\033[c") && !has(drawing, "\033]"));
    aj_modes_set(&jail, g_string_truncate(drawing, 0), codes);
    g_string_free(follow(&attached, codes), TRUE);
    require(same_modes(&attached, &jail));

    aj_modes_reset(&jail, g_string_truncate(codes, 0));
    g_string_free(follow(&attached, codes), TRUE);
    require(same_modes(&attached, &(AjModes){ 0 }));
}

void fuzz(AjBytes input)
{
    g_autoptr(GString) output = string_of(input);
    AjKeyPresses presses = { 0 };

    aj_key_presses_note(&presses, (const char *)input.data, input.length, 0);
    check_modes(output);
    for (gboolean may_copy = FALSE; may_copy <= TRUE; may_copy++) {
        g_autoptr(GString) whole = filtered(output->str, output->len, output->len, may_copy);
        g_autoptr(GString) split = filtered(output->str, output->len, 1, may_copy);
        g_autoptr(GString) again = filtered(whole->str, whole->len, whole->len, may_copy);

        require(g_string_equal(whole, split));
        /* Dropping a code must not make another. */
        require(g_string_equal(whole, again));
        require(!has(whole, "\033]52;c;?") && !has(whole, "\033[21t") && !has(whole, "\033P@") &&
                !has(whole, "\xc2\x9d") && (may_copy || !has(whole, "\033]52;")));
    }
}
