/* Takes the codes that read the clipboard or control the terminal program out of a jail's output.
 */
#pragma once

#include <glib.h>

#include "console/escape_codes.h"

/* A string that is longer, such as an image, is judged by this much of its start. */
#define AJ_OUTPUT_MAX_HELD 1024

typedef enum {
    AJ_OUTPUT_TEXT,
    AJ_OUTPUT_SEQUENCE,
    AJ_OUTPUT_STRING,
    AJ_OUTPUT_STRING_ESCAPE, /* after an ESC in a string */
} AjOutputState;

/* It starts as all zeros, but for the first two members. */
typedef struct {
    /* If set, it sees each code that may pass, and drops it by returning FALSE. */
    gboolean (*accepts)(const char *code, gpointer data);
    gpointer data;

    AjOutputState state;
    AjCodeVerdict verdict; /* on the current code */
    gboolean in_tmux;      /* inside tmux's passthrough string, where each ESC is doubled */
    gboolean after_escape; /* there, after the first ESC of a pair */
    guint8 last_shown;
    guint continuations; /* how many bytes the UTF-8 character that is being shown still lacks */
    gboolean may_copy;
    GString *shown;
    gsize length;
    char held[AJ_OUTPUT_MAX_HELD];
} AjOutputFilter;

/*
 * Appends what the terminal may get to `shown`. Only an unfinished code is held back for the next
 * call. `may_copy` lets a write to the clipboard pass.
 */
void aj_output_filter(AjOutputFilter *filter, const char *output, gsize length, gboolean may_copy,
                      GString *shown);

/* Ends a code, a passthrough string or a character that the output has left unfinished. */
void aj_output_filter_end(AjOutputFilter *filter, GString *shown);
