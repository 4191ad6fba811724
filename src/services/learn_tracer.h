/*
 * For `agentjail learn`: records each system call that names a file or that the policy refuses.
 * File calls continue and meet the walls, and refused calls fail as usual, so nothing is loosened.
 */
#pragma once

#include "decide/refusals.h"
#include "jail/seccomp_listener.h"
#include "plan/run_context.h"

typedef struct AjLearnTracer AjLearnTracer;

/* `root` is the jail's. */
AjLearnTracer *aj_learn_tracer_new(const AjRunContext *run, int root, AjSeccompListener *listener,
                                   AjRefusals *refusals);
void aj_learn_tracer_free(AjLearnTracer *tracer);
