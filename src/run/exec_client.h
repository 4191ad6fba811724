/* The main loop of `agentjail exec`: starts a command in a running jail, and awaits its end. */
#pragma once

#include "console/pipes.h"
#include "run/supervisor.h"

typedef struct {
    const AjStore *store;
    const char *run;
    const char *directory; /* the caller's */
    char *const *command;
    const GPtrArray *options; /* the rules of --env and --timeout */
    AjCapture *capture;       /* NULL to use the caller's streams */
} AjExecRequest;

typedef struct {
    AjOutcome outcome;
    gboolean was_ordered; /* the jail was told to start the command */
    gboolean timed_out;
} AjExecEnd;

/* Sets `end` even if it fails. */
gboolean aj_exec(const AjExecRequest *request, AjExecEnd *end, GError **error);
