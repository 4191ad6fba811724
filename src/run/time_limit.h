/* Ends a command, a run's or an exec's: SIGTERM at the limit, and a while later SIGKILL. */
#pragma once

#include "console/console.h"
#include "jail/launch.h"

typedef struct {
    const AjJail *jail; /* init, or the leader of an exec */
    AjConsole *console; /* the caller sets it before the main loop runs */
    gint64 deadline;    /* monotonic; 0 without a limit */
    gboolean was_reached;
    gboolean is_ending;     /* the command has had its SIGTERM */
    gboolean grace_is_over; /* the caller must now kill what is left */
    guint timer;
} AjTimeLimit;

/* Does nothing for AJ_NO_LIMIT. Reports failure through errno. */
gboolean aj_time_limit_set(AjTimeLimit *limit, gint64 milliseconds);

/* Begins to end the command now, as the limit would. */
void aj_time_limit_end_now(AjTimeLimit *limit);

/* Call it if the jail's end of the socket closes, since that may be its own deadline. */
void aj_time_limit_note_closed(AjTimeLimit *limit);

void aj_time_limit_cancel(AjTimeLimit *limit);
