/* Watches a jail's use of what is limited, kills where the kernel does not, and tells the user. */
#pragma once

#include "decide/audit.h"
#include "decide/summary.h"
#include "plan/machine.h"

typedef struct AjWatchdog AjWatchdog;

/* `proc` and `scratch` are the jail's /proc, and the file system of its scratch in memory. */
AjWatchdog *aj_watchdog_new(const AjLimits *limits, const AjCgroup *cgroup, AjFeatures features,
                            int proc, int scratch, AjAudit *audit, AjSummary *summary,
                            GError **error);
void aj_watchdog_free(AjWatchdog *watchdog);

/* Once the jail is gone. */
void aj_watchdog_last_look(AjWatchdog *watchdog);
