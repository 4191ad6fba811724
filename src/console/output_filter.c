/*
 * Terminals disagree on how a broken code ends, so they get none: each ESC that is shown starts a
 * code that was judged, and an interrupted code is dropped whole. That also keeps the neighbours of
 * a dropped code from joining into a new one.
 */
#include "console/output_filter.h"

#include <string.h>

enum {
    ENQ = 0x05,
    BEL = 0x07,
    CAN = 0x18,
    SUB = 0x1a,
    ESC = 0x1b,
    CTRL_V = 0x16, /* is left out of strings, since a reply may quote one */
    DEL = 0x7f
};

#define TERMINATOR "\033\\"

/* Follows UTF-8, and tells whether `byte` is the valid continuation of a printable character. */
static gboolean continues_character(AjOutputFilter *filter, guint8 byte)
{
    guint8 last = filter->last_shown;
    guint8 lowest = last == 0xc2 || last == 0xe0 ? 0xa0 : last == 0xf0 ? 0x90 : 0x80;
    guint8 highest = last == 0xed ? 0x9f : last == 0xf4 ? 0x8f : 0xbf;

    if (filter->continuations > 0 && byte >= lowest && byte <= highest) {
        filter->continuations--;
        return TRUE;
    }
    filter->continuations = byte < 0xc2 || byte > 0xf4 ? 0 : 1 + (byte >= 0xe0) + (byte >= 0xf0);
    return FALSE;
}

static void show(AjOutputFilter *filter, guint8 byte)
{
    /* These C1 controls start codes as ESC does. In UTF-8, they become an inverted question mark.
     */
    if (!continues_character(filter, byte) && byte >= 0x90 && byte <= 0x9f)
        byte = 0xbf;
    if (byte == ESC && filter->in_tmux)
        g_string_append_c(filter->shown, ESC);
    g_string_append_c(filter->shown, (char)byte);
    filter->last_shown = byte;
}

static void show_all(AjOutputFilter *filter, const char *bytes, gsize length)
{
    for (gsize i = 0; i < length; i++)
        show(filter, bytes[i]);
}

static gboolean holds(const AjOutputFilter *filter, const char *code)
{
    return filter->length == strlen(code) && memcmp(filter->held, code, filter->length) == 0;
}

static void decide(AjOutputFilter *filter, gboolean is_whole_string)
{
    char code[AJ_OUTPUT_MAX_HELD + 1];

    memcpy(code, filter->held + 1, filter->length - 1);
    code[filter->length - 1] = is_whole_string ? BEL : '\0';
    code[filter->length] = '\0';
    filter->verdict = aj_escape_code_judge(code);
    if (filter->verdict == AJ_CODE_COPY && !filter->may_copy)
        filter->verdict = AJ_CODE_DROP;
    if (filter->verdict != AJ_CODE_DROP && filter->accepts != NULL &&
        !filter->accepts(code, filter->data))
        filter->verdict = AJ_CODE_DROP;
    if (filter->verdict != AJ_CODE_DROP)
        show_all(filter, filter->held, filter->length);
}

static void add(AjOutputFilter *filter, guint8 byte)
{
    if (filter->verdict == AJ_CODE_UNDECIDED) {
        filter->held[filter->length++] = (char)byte;
        if (filter->length == sizeof filter->held)
            decide(filter, FALSE);
    } else if (filter->verdict == AJ_CODE_PASS ||
               (filter->verdict == AJ_CODE_COPY && byte != '?')) {
        /* A terminal that takes a long write in pieces could take a late "?" for a read. */
        show(filter, byte);
    }
}

static void finish(AjOutputFilter *filter, const char *terminator)
{
    if (filter->verdict == AJ_CODE_UNDECIDED)
        decide(filter, *terminator != '\0');
    if (filter->verdict != AJ_CODE_DROP)
        show_all(filter, terminator, strlen(terminator));
    filter->state = AJ_OUTPUT_TEXT;
}

/* Drops what is held. A long string that has begun to pass is closed instead. */
static void interrupt(AjOutputFilter *filter)
{
    if (filter->state == AJ_OUTPUT_TEXT)
        return;
    if (filter->verdict == AJ_CODE_UNDECIDED)
        filter->verdict = AJ_CODE_DROP;
    finish(filter, TERMINATOR);
}

static void begin(AjOutputFilter *filter)
{
    interrupt(filter);
    filter->state = AJ_OUTPUT_SEQUENCE;
    filter->verdict = AJ_CODE_UNDECIDED;
    filter->length = 0;
    add(filter, ESC);
}

static void take_text(AjOutputFilter *filter, guint8 byte)
{
    interrupt(filter);
    /* In a string, as tmux's is to other terminals, some take a part of a character for C1. */
    if (byte < 0x80 || !filter->in_tmux)
        show(filter, byte);
}

static void take_in_sequence(AjOutputFilter *filter, guint8 byte)
{
    gboolean is_first = filter->length == 1;

    if (byte > DEL) {
        take_text(filter, byte);
    } else if (byte < ' ' || byte == DEL) {
        show(filter, byte); /* A terminal obeys it at once, and goes on with the sequence. */
    } else {
        add(filter, byte);
        if (is_first && strchr("]P_^X", byte) != NULL)
            filter->state = AJ_OUTPUT_STRING;
        else if (filter->held[1] == '[' ? !is_first && byte >= '@' : byte >= '0')
            finish(filter, "");
    }
}

static void take_in_string(AjOutputFilter *filter, guint8 byte)
{
    gboolean is_osc = filter->held[1] == ']';
    gboolean is_for_screen = filter->length > 2 && filter->held[2] == ESC;

    if (byte == BEL && is_osc)
        finish(filter, "\a");
    else if (byte == BEL && !is_for_screen)
        interrupt(filter);
    else if (byte != '\0' && byte != CTRL_V && (byte < 0x80 || is_osc || is_for_screen))
        add(filter, byte);

    if (filter->state != AJ_OUTPUT_STRING)
        return;
    if (holds(filter, "\033]P") || holds(filter, "\033]R")) {
        finish(filter, ""); /* The Linux console's palette codes have no terminator. */
    } else if (holds(filter, "\033Ptmux;") && !filter->in_tmux) {
        show_all(filter, filter->held, filter->length);
        filter->in_tmux = TRUE;
        filter->state = AJ_OUTPUT_TEXT;
    }
}

static void take(AjOutputFilter *filter, guint8 byte)
{
    if (filter->state == AJ_OUTPUT_STRING_ESCAPE) {
        if (byte == '\\') {
            finish(filter, TERMINATOR);
            return;
        }
        if (byte == ']' && holds(filter, "\033P")) { /* screen's passthrough string */
            add(filter, ESC);
            filter->state = AJ_OUTPUT_STRING;
        } else {
            begin(filter);
        }
    }

    if (byte == ENQ) /* The terminal would type its answerback text. */
        return;
    if (byte == ESC && filter->state == AJ_OUTPUT_STRING)
        filter->state = AJ_OUTPUT_STRING_ESCAPE;
    else if (byte == ESC)
        begin(filter);
    else if (filter->state == AJ_OUTPUT_TEXT || byte == CAN || byte == SUB)
        take_text(filter, byte);
    else if (filter->state == AJ_OUTPUT_SEQUENCE)
        take_in_sequence(filter, byte);
    else
        take_in_string(filter, byte);
}

/* tmux hands the inside of its string to the terminal around it, so that is filtered too. */
static void take_in_tmux(AjOutputFilter *filter, guint8 byte)
{
    gboolean ends = filter->after_escape && byte == '\\';

    filter->after_escape = byte == ESC && !filter->after_escape;
    if (ends) {
        interrupt(filter);
        filter->in_tmux = FALSE;
        show_all(filter, TERMINATOR, strlen(TERMINATOR));
    } else if (!filter->after_escape) {
        take(filter, byte);
    }
}

void aj_output_filter(AjOutputFilter *filter, const char *output, gsize length, gboolean may_copy,
                      GString *shown)
{
    filter->may_copy = may_copy;
    filter->shown = shown;
    for (gsize i = 0; i < length; i++)
        if (filter->in_tmux)
            take_in_tmux(filter, output[i]);
        else
            take(filter, output[i]);
}

void aj_output_filter_end(AjOutputFilter *filter, GString *shown)
{
    filter->shown = shown;
    filter->after_escape = filter->in_tmux;
    if (filter->in_tmux)
        take_in_tmux(filter, '\\');
    else
        interrupt(filter);
    /* The caller may now write codes of its own, after which no byte continues a character. */
    filter->continuations = 0;
}
