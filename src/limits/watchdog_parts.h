/* What watchdog.c shares with its two sources of measurements, poller.c and cgroup_events.c. */
#pragma once

#include "limits/watchdog.h"

struct AjWatchdog {
    AjDecider *decider;
    const AjLimit *limits; /* indexed by AjLimitKind */
    const AjCgroup *cgroup;
    const AjJail *jail;
    const int *handles;
    gboolean reported[AJ_LIMIT_COUNT];
    int victim; /* the /proc directory of a killed process, until its memory is free; or -1 */
    gint64 victim_expires;

    gint64 started;
    guint poll_timer;
    guint cgroup_sources[AJ_LIMIT_COUNT];
    int cgroup_files[AJ_LIMIT_COUNT]; /* each is open if its source is not 0 */
};

/* Reports a limit once, and again for each `killed` program. `killed` may be NULL. */
void aj_watchdog_report(AjWatchdog *watchdog, AjLimitKind kind, const char *killed);

/* Returns the jail's AjProcess, largest first. */
GArray *aj_watchdog_list(AjWatchdog *watchdog);

/* Kills a process, and returns its directory in /proc. */
int aj_watchdog_kill(const AjWatchdog *watchdog, pid_t pid);

/* Whether the last victim still holds its memory, in which case no other should be killed. */
gboolean aj_watchdog_victim_is_dying(AjWatchdog *watchdog);
void aj_watchdog_free_memory(AjWatchdog *watchdog, const GArray *processes, gint64 excess);

void aj_poller_start(AjWatchdog *watchdog);
void aj_poller_finish(AjWatchdog *watchdog);

gboolean aj_cgroup_events_start(AjWatchdog *watchdog, GError **error);
void aj_cgroup_events_report(AjWatchdog *watchdog);
