/* The supervisor's main loop: starts the command, enforces the time limit, and awaits its end. */
#pragma once

#include "decide/summary.h"
#include "jail/launch.h"
#include "plan/run_context.h"
#include "run/outcome.h"

typedef struct {
    /* Setting this from the main loop ends the command as the time limit does. */
    const gboolean *stop_wanted;
    void (*around_suspension)(gpointer data);
    gboolean (*defers_suspension)(gpointer data);
    gpointer data;
    const AjRunContext *run;
    AjSummary *summary; /* is told of the processes that outlive the command */
    /* Set for a started jail, whose terminal is not ours. It is called once the command runs. */
    gboolean (*leave_caller)(gpointer data, GError **error);
    gpointer caller_data;
} AjJobHooks;

/* Takes `master`, which is -1 without a terminal. On return the jail has been destroyed. */
gboolean aj_job_run(const AjLaunch *launch, AjJail *jail, int master, const AjJobHooks *hooks,
                    AjJobEnd *end, GError **error);
