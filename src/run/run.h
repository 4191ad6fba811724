/* The state of one run, which the files of this folder share. */
#pragma once

#include "console/pipes.h"
#include "decide/decide.h"
#include "jail/launch.h"
#include "limits/jail_cgroup.h"
#include "plan/run_context.h"
#include "protocol/init_protocol.h"
#include "run/detached_terminal.h"
#include "run/supervisor.h"

typedef struct {
    const AjRunRequest *request;
    const AjPolicy *policy;
    char *id;
    AjRunContext context;
    AjDecider *decider;
    AjJailCgroup cgroup;
    AjLaunch launch;
    AjJail jail;
    AjDetachedTerminal *terminal; /* only in a started jail */
    AjPipes *pipes;               /* NULL if no standard stream is relayed */
    int handles[AJ_HANDLE_COUNT];
    gint64 started;       /* as a file time, in nanoseconds */
    gboolean stop_wanted; /* set by `agentjail stop` */
} AjRun;
