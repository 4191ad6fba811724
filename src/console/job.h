/* Makes the jailed command behave as the user's own job: signals, stops, keyboard, time limit. */
#pragma once

#include "jail/launch.h"

typedef struct {
    int wait_status; /* the command's, unless it timed out */
    int exec_failure;
    gboolean timed_out;
    /* The user's Ctrl-C or Ctrl-\ ended it, so a script around agentjail should get it too. */
    gboolean from_keyboard;
} AjJobEnd;

typedef struct {
    /* Setting it from the main loop ends the command as the time limit does. */
    const gboolean *stop_wanted;
    void (*before_resuming)(gpointer data);
    gpointer data;
} AjJobHooks;

/* Takes `master`, which is -1 without a terminal. Starts the command, and returns after its end. */
gboolean aj_job_run(const AjLaunch *launch, AjJail *jail, int master, const AjJobHooks *hooks,
                    AjJobEnd *end, GError **error);
