/*
 * For `agentjail learn`: sees each call that names a file, and each that the policy refuses. The
 * first carry on to the walls, and the second fail as they would have. Neither gains anything.
 */
#pragma once

#include "decide/refusals.h"
#include "jail/seccomp_listener.h"
#include "plan/plan.h"

typedef struct AjLearnTracer AjLearnTracer;

/* `root` is the jail's. */
AjLearnTracer *aj_learn_tracer_new(const AjPlan *plan, int root, AjSeccompListener *notifier,
                                   AjRefusals *refusals);
void aj_learn_tracer_free(AjLearnTracer *observer);
