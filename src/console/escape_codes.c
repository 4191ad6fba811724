#include "console/escape_codes.h"

#include <string.h>

#include "common/text.h"

#define CSI '['
#define OSC ']'
#define DCS 'P'
#define APC '_'
#define PM '^'
#define SOS 'X'
#define OTHER 0

/* The first row that matches decides. What matches none is dropped, being malformed or unknown. */
static const struct {
    char kind;
    AjCodeVerdict verdict;
    const char *pattern;
} codes[] = {
    /* No real sequence is this long, and the patterns below would be slow on it. */
    { CSI, AJ_CODE_DROP, ".{128,}" },
    /* Of the window operations, only reports of size and place, and the stack of titles. */
    { CSI, AJ_CODE_PASS, "(1[1345689]|2[23])(;[012]){0,2}t" },
    /* The others move the window or type its title back. "i" prints, and "*y" reads the screen. */
    { CSI, AJ_CODE_DROP, ".*([ti]|\\*.*y)" },
    /* xterm's Tektronix window and log file, and kitty's mode in which a paste needs OSC 5522. */
    { CSI, AJ_CODE_DROP, "\\?(.*\\D)?0*(38|46|5522)(\\D.*)?[hp]" },
    /* urxvt types the display's name and a newline. Linux switches to another console. */
    { CSI, AJ_CODE_DROP, "(.*\\D)?0*7(\\D.*)?n|0*1[25](\\D.*)?]" },
    /* Other levels of conformance turn on 8-bit replies, which would look like keys. */
    { CSI, AJ_CODE_PASS, "(61|6\\d;1)\"p" },
    { CSI, AJ_CODE_DROP, ".*\".*p" },
    { CSI, AJ_CODE_PASS, "[0-?]*[ -/]*[@-~]" },

    { OSC, AJ_CODE_COPY, "52;[cpqs0-7]{0,12};[A-Za-z0-9+/=\\r\\n]*\\a*" },
    /* iTerm2's images. Without inline=1, the file is saved among the user's downloads. */
    { OSC, AJ_CODE_PASS,
      "(?s)1337;(Multipart)?File=(?=([^:]*;)?inline=1[;:\\a])"
      "(inline=1(?=[;:\\a])|(?!inline)[A-Za-z]+=[\\w+/=%.-]*+|;)*+[:\\a].*" },
    { OSC, AJ_CODE_PASS,
      "(?s)1337;(FilePart|FileEnd|Capabilities|CurrentDir|CursorShape|ReportCellSize|"
      "RequestAttention|SetMark)(=[^;]*|\\a+)" },
    /* Notifications, Konsole's cursor shape, and the Linux console's palette. */
    { OSC, AJ_CODE_PASS, "(?s)777;notify;.*|50;CursorShape=\\d\\a+|[PR]" },
    /* The clipboard, and kitty's clipboard, file transfer and drag and drop. */
    { OSC, AJ_CODE_DROP, "(?s)(52|5522|5113|72)\\D.*" },
    /* Commands for Emacs and Vim, screen, urxvt's extensions, iTerm2, mlterm and Warp. */
    { OSC, AJ_CODE_DROP, "(?s)(51|83|777|1337|5379|538\\d|927\\d)\\D.*" },
    /* X properties, files to read or write, fonts and profiles, the app id, locale and scrolling.
     */
    { OSC, AJ_CODE_DROP, "(?s)(0?3|20|46|55|440|50|71[0-3]|777\\d|176|701|72[01])\\D.*" },
    /* ConEmu's commands, except progress and the directory. Other text is a notification. */
    { OSC, AJ_CODE_DROP, "(?s)9;0*([1235678]|1[0-2])[;\\a].*" },
    /* Terminals disagree on numbers that are padded, signed or huge, so only plain ones pass. */
    { OSC, AJ_CODE_PASS, "(?s)(0?[0-8]|[1-9]\\d{0,3}|30[01]01)[;\\a].*|[lL].*" },

    /*
     * Sixel images, soft fonts, synchronized updates, and queries of settings and terminfo. Other
     * strings define keys, start tmux's control mode or are kitty's remote control. The reports of
     * ReGIS graphics type text back.
     */
    { DCS, AJ_CODE_PASS, "(?s)[\\d;]*[q{].*|(=[12]s|\\$q[ -?]{0,3}[@-~]|\\+q[[:xdigit:];]*)\\a" },

    /* kitty's images. Any medium but t=d makes the terminal read, or delete, a file. */
    { APC, AJ_CODE_PASS, "(?s)G(t=d|[A-Za-su-z]=(-?\\d++|[A-Za-z])|,)*+[;\\a].*" },
    { APC, AJ_CODE_PASS, "(?s)[ -FH-~].*" },
    { PM, AJ_CODE_PASS, "(?s).*" },
    { SOS, AJ_CODE_PASS, "(?s).*" },

    /* Leaving UTF-8, 8-bit replies, rxvt's query that types a newline, and Terminology's commands.
     */
    { OTHER, AJ_CODE_DROP, "%.*[^G8]|%[^G8]| +G|G|}" },
    { OTHER, AJ_CODE_PASS, "[ -/]*[0-~]" },
};

AjCodeVerdict aj_escape_code_judge(const char *code)
{
    /* screen hands the inside of a string to the terminal around it, so that must be one whole
     * code. */
    if (g_str_has_prefix(code, "P\033]")) {
        if (g_strcmp0(strchr(code, '\a'), "\a\a") != 0)
            return AJ_CODE_DROP;
        code += strlen("P\033");
    }

    char kind = strchr("[]P_^X", *code) != NULL ? *code++ : OTHER;
    if (kind == CSI) {
        /* Colours and cursor movements are most of all codes, and need no search. */
        char final = code[strspn(code, "0123456789;:")];

        if (final == 'm' || g_ascii_isupper(final))
            return AJ_CODE_PASS;
    }
    for (gsize i = 0; i < G_N_ELEMENTS(codes); i++)
        if (codes[i].kind == kind && aj_text_matches(codes[i].pattern, code))
            return codes[i].verdict;
    return AJ_CODE_DROP;
}
