/* Reacts when the kernel signals that the jail's cgroup has reached a limit. */
#include <fcntl.h>
#include <glib-unix.h>
#include <unistd.h>

#include "common/error.h"
#include "common/tree.h"
#include "host/processes.h"
#include "limits/watchdog_parts.h"
#include "protocol/init_protocol.h"

static const struct {
    AjLimitKind kind;
    const char *file;
    const char *key;
    gboolean signals; /* a change of the file wakes poll() */
} counters[] = {
    { AJ_LIMIT_MEMORY, "memory.events", "oom", TRUE },
    { AJ_LIMIT_CPUS, "cpu.stat", "nr_throttled", FALSE },
    { AJ_LIMIT_TASKS, "pids.events", "max", TRUE },
};

/* How far the memory that the kernel cannot reclaim exceeds a mark just below memory.high. */
static gint64 cgroup_excess(const AjWatchdog *watchdog)
{
    static const char *const reclaimable[] = { "active_file", "inactive_file", "slab_reclaimable" };
    gint64 limit = watchdog->limits[AJ_LIMIT_MEMORY].amount;
    gint64 excess = aj_cgroup_read(watchdog->cgroup, "memory.current", NULL) -
                    (aj_machine_high_memory(limit) - limit / 64);

    for (gsize i = 0; i < G_N_ELEMENTS(reclaimable) && excess > 0; i++)
        excess -= aj_cgroup_read(watchdog->cgroup, "memory.stat", reclaimable[i]);
    return excess;
}

/* Acts before the kernel's OOM killer, which would pick the largest process: often the agent. */
static void kill_before_oom(AjWatchdog *watchdog)
{
    if (cgroup_excess(watchdog) <= 0)
        return;

    g_autoptr(GArray) processes = aj_watchdog_list(watchdog);
    aj_processes_read_pss(watchdog->handles[AJ_HANDLE_PROC], processes);

    /* Measure again: the large process may have ended meanwhile, and then nothing must die. */
    gint64 excess = cgroup_excess(watchdog);
    if (excess > 0)
        aj_watchdog_free_memory(watchdog, processes, excess);
}

void aj_cgroup_events_report(AjWatchdog *watchdog)
{
    for (gsize i = 0; i < G_N_ELEMENTS(counters); i++)
        if (watchdog->limits[counters[i].kind].method == AJ_METHOD_CGROUP &&
            !watchdog->reported[counters[i].kind] &&
            aj_cgroup_read(watchdog->cgroup, counters[i].file, counters[i].key) > 0)
            aj_watchdog_report(watchdog, counters[i].kind, NULL);
}

static gboolean on_event(int fd, GIOCondition condition, gpointer data)
{
    AjWatchdog *watchdog = data;
    char ignored[512];

    (void)condition;
    /* The file keeps signalling until it is read. */
    if (pread(fd, ignored, sizeof ignored, 0) < 0)
        return G_SOURCE_CONTINUE;

    if (watchdog->limits[AJ_LIMIT_MEMORY].method == AJ_METHOD_CGROUP &&
        !aj_watchdog_victim_is_dying(watchdog))
        kill_before_oom(watchdog);
    aj_cgroup_events_report(watchdog);
    return G_SOURCE_CONTINUE;
}

gboolean aj_cgroup_events_start(AjWatchdog *watchdog, GError **error)
{
    for (gsize i = 0; i < G_N_ELEMENTS(counters); i++) {
        AjLimitKind kind = counters[i].kind;

        if (!counters[i].signals || watchdog->limits[kind].method != AJ_METHOD_CGROUP)
            continue;

        int fd = aj_tree_open(watchdog->cgroup->fd, counters[i].file, O_RDONLY);
        if (fd < 0)
            return aj_fail_errno(error, "cannot watch the cgroup's %s", counters[i].file);
        watchdog->cgroup_files[kind] = fd;
        watchdog->cgroup_sources[kind] = g_unix_fd_add(fd, G_IO_PRI, on_event, watchdog);
    }
    return TRUE;
}
