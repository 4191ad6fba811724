/* What every jail has of its own, whatever the grants: its files, sockets, terminals and /proc. */
#pragma once

#include "common/landlock.h"
#include "plan/plan.h"
#include "plan/run_inputs.h"

typedef struct {
    const AjPlan *plan;
    const AjRunInputs *inputs;
    AjLandlock *landlock;
    int root;
    int staging; /* which /proc covers */
} AjBuiltinFileSite;

/* Without that service, *ssh_agent_listener is -1. */
gboolean aj_builtin_files_place(const AjBuiltinFileSite *site, int *browser_listener,
                                int *ssh_agent_listener, GError **error);
