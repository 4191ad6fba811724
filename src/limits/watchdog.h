/* Enforces the limits that the kernel does not, and tells the user when any limit is reached. */
#pragma once

#include "decide/decide.h"
#include "jail/launch.h"
#include "limits/jail_cgroup.h"

typedef struct AjWatchdog AjWatchdog;

/* `handles` are the jail's descriptors, indexed by AjHandle. */
AjWatchdog *aj_watchdog_new(AjDecider *decider, const AjJailCgroup *cgroup, const AjJail *jail,
                            const int *handles, GError **error);
void aj_watchdog_free(AjWatchdog *watchdog);

/* Once the jail is gone: reports the limits that were reached since the last check. */
void aj_watchdog_finish(AjWatchdog *watchdog);
