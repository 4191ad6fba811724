/*
 * Relays standard streams through new pipes. Through /proc, a jail can open any pipe that it has in
 * the other direction, and its processes can take and keep each other's descriptors. So a run gets
 * none of the caller's pipes, and an `exec` none of its files either.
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
 * Sets theirs[N] to the command's end of each stream that is not direct; the caller closes
 * them. With a `capture`, the output goes there, and a terminal gives no input.
 */
AjPipes *aj_pipes_new(const gboolean is_direct[3], AjCapture *capture, int theirs[3],
                      GError **error);
void aj_pipes_free(AjPipes *pipes);

/* Whether a standard stream is a pipe that a jail could open in the other direction. */
gboolean aj_pipes_is_two_way(int stream);

/* Call it before the command starts. It blocks signals, so a jail must have been forked by then. */
void aj_pipes_start(AjPipes *pipes);

/* Our end of standard output or error, or -1 if nothing can come from it any more. */
int aj_pipes_output(const AjPipes *pipes, int stream);

/*
 * Copies the output that has been written, and leaves unread input to the caller's next command.
 * With `in_haste`, gives up on a reader that stalls. Fails if any data was lost.
 */
gboolean aj_pipes_finish(AjPipes *pipes, gboolean in_haste, GError **error);
