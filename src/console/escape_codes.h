/* Which escape codes a jail may send to the user's terminal. */
#pragma once

typedef enum {
    AJ_CODE_UNDECIDED,
    AJ_CODE_DROP,
    AJ_CODE_PASS,
    AJ_CODE_COPY, /* a write to the clipboard */
} AjCodeVerdict;

/* `code` lacks its first ESC. A string ends in BEL, whatever its terminator, unless it goes on. */
AjCodeVerdict aj_escape_code_judge(const char *code);
