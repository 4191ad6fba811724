/*
 * Relays the standard streams of `agentjail exec` that are not terminals, through new pipes. A
 * jail outlives the command, and any of its processes can take a command's descriptors from /proc.
 * So the caller's own files and pipes never go into it.
 */
#pragma once

#include <glib.h>

typedef struct AjPipes AjPipes;

enum {
    AJ_MAX_CAPTURED = 8 * 1024 * 1024,
};

typedef struct {
    GString *streams[2]; /* the first AJ_MAX_CAPTURED bytes of the output, and of the errors */
    gboolean is_truncated;
} AjCapture;

/*
 * Sets theirs[N] to the command's end of each stream that is not a terminal; the caller closes
 * them. With a `capture`, the output goes there, and a terminal gives no input.
 */
AjPipes *aj_pipes_new(const gboolean is_terminal[3], AjCapture *capture, int theirs[3],
                      GError **error);
void aj_pipes_free(AjPipes *pipes);

/* Our end of standard output or error, or -1 if nothing can come from it any more. */
int aj_pipes_output(const AjPipes *pipes, int stream);

/*
 * Copies the output that has been written, and leaves unread input to the caller's next command.
 * With `in_haste`, gives up on a reader that stalls. Fails if any data was lost.
 */
gboolean aj_pipes_finish(AjPipes *pipes, gboolean in_haste, GError **error);
