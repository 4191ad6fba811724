#include "console/key_presses.h"

#include <string.h>

#include "common/text.h"

enum {
    RECENT_US = 2000000,
    ESC = 0x1b
};

/* Alt and a key, a cursor or function key, a key in kitty's protocol, or a mouse button. */
static const char pressed[] = "[^\\\\ -/[]|\\[[\\d;:]*[A-FHPQSZ~u]|\\[<[12]?\\d;\\d+;\\d+[Mm]";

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

void aj_key_presses_note(AjKeyPresses *presses, const char *input, gsize length, gint64 now)
{
    /* An ESC that comes alone is the Escape key, and starts no code. */
    gboolean is_escape_key = length == 1 && *input == ESC && presses->length == 0;

    for (gsize i = 0; i < length; i++)
        if (is_escape_key || take(presses, input[i]))
            presses->expires = now + RECENT_US;
}

gboolean aj_key_presses_are_recent(const AjKeyPresses *presses, gint64 now)
{
    return now < presses->expires;
}
