/*
 * For `agentjail learn`: sees each call that names a file, and each that the policy refuses. The
 * first carry on to the walls, and the second fail as they would have. Neither gains anything.
 */
#pragma once

#include "jail/plan.h"
#include "learn/wants.h"
#include "supervisor/notifier.h"

typedef struct AjObserver AjObserver;

/* `root` is the jail's. */
AjObserver *aj_observer_new(const AjPlan *plan, int root, AjNotifier *notifier, AjWants *wants);
void aj_observer_free(AjObserver *observer);
