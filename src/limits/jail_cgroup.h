/* A run's cgroup, which holds its limits and the eBPF gate. */
#pragma once

#include "decide/summary.h"
#include "plan/plan.h"

typedef struct {
    AjCgroup *cgroup; /* NULL if the plan needs none, or it could not be created */
    AjLimits limits;  /* the plan's, with other methods if the cgroup lacks a controller */
} AjJailCgroup;

/* If the planned cgroup cannot be created, the limits fall back and the summary says so. */
gboolean aj_jail_cgroup_create(AjJailCgroup *jail, const AjPlan *plan, const char *run_id,
                               AjSummary *summary, GError **error);

/* Sets the cgroup's limits, and moves the jail's first process into it. */
gboolean aj_jail_cgroup_admit(const AjJailCgroup *jail, pid_t init, GError **error);
