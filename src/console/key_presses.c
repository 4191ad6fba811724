#include "console/key_presses.h"

#include <string.h>

#include "common/text.h"

enum {
    RECENT_US = 2000000,
    CTRL_V = 0x16,
    ESC = 0x1b
};

/* Alt and a key, a cursor or function key, a key in kitty's protocol, or a mouse button. */
static const char pressed[] = "[^\\\\ -/[]|\\[[\\d;:]*[A-FHPQSZ~u]|\\[<[12]?\\d;\\d+;\\d+[Mm]";

/* Alt-V, Ctrl-Alt-V and Shift-Insert. */
static const char old_paste_key[] = "[v\\x16]|\\[2;2(:1)?~";

/* V in xterm's modifyOtherKeys, or in kitty's protocol on any layout. */
static const char v_key[] = "\\[27;\\d+;(86|118)~|\\[(118(:\\d*){0,2}|\\d+:\\d*:118);\\d+(:1)?u";

static gboolean is_paste_code(const char *code)
{
    const guint64 alt_ctrl_or_super = 2 | 4 | 8;

    if (!aj_text_matches(v_key, code))
        return aj_text_matches(old_paste_key, code);
    /* The second number is one more than the bits of the modifiers. */
    return ((g_ascii_strtoull(strchr(code, ';') + 1, NULL, 10) - 1) & alt_ctrl_or_super) != 0;
}

/* `code` is a press, without its ESC. It is NULL for a `byte` that came alone. */
static gboolean asks_to_paste(AjKeyPresses *presses, const char *code, guint8 byte)
{
    gboolean was_empty = presses->paste_is_empty;

    presses->paste_is_empty = g_strcmp0(code, "[200~") == 0;
    presses->in_paste |= presses->paste_is_empty;
    /* A terminal that finds no text may send an empty paste. Agents then look for an image. */
    if (g_strcmp0(code, "[201~") == 0) {
        presses->in_paste = FALSE;
        return was_empty;
    }
    return !presses->in_paste && (code == NULL ? byte == CTRL_V : is_paste_code(code));
}

/* Returns TRUE if `byte` completes a press. */
static gboolean take(AjKeyPresses *presses, guint8 byte)
{
    char *code = presses->code;

    if (byte == ESC) {
        presses->mouse_bytes = 0;
        presses->length = 1;
        return FALSE;
    }
    /* The first is the button, which is higher for a movement. In mode 1005, each is in UTF-8. */
    if (presses->mouse_bytes > 0)
        return byte < 0xc2 && presses->mouse_bytes-- == 3 && byte < '@';
    if (presses->length == 0)
        return byte != 0x11 && byte != 0x13; /* XON and XOFF */

    if (presses->length < sizeof presses->code - 1)
        code[presses->length++] = (char)byte;
    code[presses->length] = '\0';

    gboolean is_string = code[1] != '\0' && strchr("]P_^X", code[1]) != NULL;
    gboolean ends = is_string        ? byte == '\a' && code[1] == ']'
                    : code[1] == '[' ? presses->length > 2 && byte >= '@'
                                     : byte < ' ' || byte >= '0';
    if (!ends)
        return FALSE;
    presses->length = 0;
    presses->mouse_bytes = strcmp(code + 1, "[M") == 0 ? 3 : 0;
    return aj_text_matches(pressed, code + 1);
}

gboolean aj_key_presses_note(AjKeyPresses *presses, const char *input, gsize length, gint64 now)
{
    /* An ESC that comes alone is the Escape key, and starts no code. */
    gboolean is_escape_key = length == 1 && *input == ESC && presses->length == 0;
    gboolean has_paste_key = FALSE;

    for (gsize i = 0; i < length; i++) {
        const char *code = presses->length > 0 ? presses->code + 1 : NULL;

        if (is_escape_key || take(presses, input[i])) {
            presses->expires = now + RECENT_US;
            has_paste_key |= asks_to_paste(presses, code, input[i]);
        }
    }
    return has_paste_key;
}

gboolean aj_key_presses_are_recent(const AjKeyPresses *presses, gint64 now)
{
    return now < presses->expires;
}
