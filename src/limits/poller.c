/* Measures the jail on a timer, for the limits that no cgroup holds. */
#include <sys/resource.h>
#include <sys/vfs.h>

#include "common/fd.h"
#include "limits/victim.h"
#include "limits/watchdog_parts.h"
#include "protocol/init_protocol.h"

enum {
    SHORTEST_PAUSE_MS = 10,
    LONGEST_PAUSE_MS = 2000,
    /* About the fastest that a runaway process grows. The pause between polls follows from it. */
    BYTES_PER_MS = 4 * 1024 * 1024,
    TASKS_PER_MS = 4,
};

/* Scratch files that a process has mapped are in both figures, and must count only once. */
static gint64 used_memory(const GArray *processes, gint64 in_scratch)
{
    AjProcess total = aj_processes_total(processes);

    return total.memory + MAX(in_scratch - total.shared_memory, 0);
}

/* Each check returns how many milliseconds may safely pass before the next. */
static gint64 check_memory(AjWatchdog *watchdog, GArray *processes, gint64 in_scratch)
{
    gint64 limit = watchdog->limits[AJ_LIMIT_MEMORY].amount;

    if (used_memory(processes, in_scratch) > limit)
        aj_processes_read_pss(watchdog->handles[AJ_HANDLE_PROC], processes);

    gint64 room = limit - used_memory(processes, in_scratch);
    if (room < 0 && !aj_watchdog_victim_is_dying(watchdog))
        aj_watchdog_free_memory(watchdog, processes, -room);
    return room / BYTES_PER_MS;
}

static gint64 check_tasks(AjWatchdog *watchdog, const GArray *processes)
{
    const AjLimit *limit = &watchdog->limits[AJ_LIMIT_TASKS];
    gint64 room = limit->amount - aj_processes_total(processes).tasks;

    if (room <= 0)
        aj_watchdog_report(watchdog, AJ_LIMIT_TASKS, NULL);

    for (guint i = 0; room < 0 && limit->method == AJ_METHOD_WATCHDOG && i < processes->len; i++) {
        const AjProcess *process = &g_array_index(processes, AjProcess, i);

        if (aj_victim_for_tasks(process, watchdog->jail->command, limit->amount))
            aj_fd_clear(&(int){ aj_watchdog_kill(watchdog, process->pid) });
    }
    return room / TASKS_PER_MS;
}

static gint64 check_scratch(AjWatchdog *watchdog, gint64 *used)
{
    struct statfs system;

    if (fstatfs(watchdog->handles[AJ_HANDLE_MEMORY], &system) < 0)
        return LONGEST_PAUSE_MS;

    *used = (gint64)(system.f_blocks - system.f_bfree) * system.f_bsize;
    if (system.f_bfree == 0 || system.f_ffree == 0)
        aj_watchdog_report(watchdog, AJ_LIMIT_SCRATCH, NULL);
    return (gint64)system.f_bfree * system.f_bsize / BYTES_PER_MS;
}

/* The kernel enforces the default limits. Reporting them is not worth waking an idle laptop. */
static gboolean needs_polling(const AjLimit *limit)
{
    return limit->method == AJ_METHOD_WATCHDOG ||
           ((limit->method == AJ_METHOD_RLIMIT || limit->method == AJ_METHOD_TMPFS) &&
            !aj_limit_is_default(limit));
}

static gboolean poll_usage(gpointer data)
{
    AjWatchdog *watchdog = data;
    const AjLimit *limits = watchdog->limits;
    gint64 start = g_get_monotonic_time();
    g_autoptr(GArray) processes = aj_watchdog_list(watchdog);
    gint64 in_scratch = 0;
    gint64 pause = check_scratch(watchdog, &in_scratch);

    if (limits[AJ_LIMIT_MEMORY].method == AJ_METHOD_WATCHDOG) {
        gint64 safe = check_memory(watchdog, processes, in_scratch);
        pause = MIN(pause, safe);
    }
    if (limits[AJ_LIMIT_TASKS].method == AJ_METHOD_WATCHDOG ||
        limits[AJ_LIMIT_TASKS].method == AJ_METHOD_RLIMIT) {
        gint64 safe = check_tasks(watchdog, processes);
        pause = MIN(pause, safe);
    }

    /* Pausing four times as long as the poll took keeps its cost to a fifth of a CPU. */
    gint64 rest = (g_get_monotonic_time() - start) / 250;
    watchdog->poll_timer = g_timeout_add(
        CLAMP(MAX(pause, rest), SHORTEST_PAUSE_MS, LONGEST_PAUSE_MS), poll_usage, data);
    return G_SOURCE_REMOVE;
}

void aj_poller_start(AjWatchdog *watchdog)
{
    watchdog->started = g_get_monotonic_time();
    for (AjLimitKind kind = 0; kind < AJ_LIMIT_COUNT && watchdog->poll_timer == 0; kind++)
        if (needs_polling(&watchdog->limits[kind]))
            watchdog->poll_timer = g_timeout_add(SHORTEST_PAUSE_MS, poll_usage, watchdog);
}

/* CPU affinity has no counter. The limit counts as reached if the CPUs were 90% busy. */
static gboolean used_all_cpus(const AjWatchdog *watchdog)
{
    gint64 elapsed = g_get_monotonic_time() - watchdog->started;
    gint64 cpus = (watchdog->limits[AJ_LIMIT_CPUS].amount + 999) / 1000;
    struct rusage usage;

    if (elapsed < G_USEC_PER_SEC || getrusage(RUSAGE_CHILDREN, &usage) < 0)
        return FALSE;
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * G_USEC_PER_SEC +
               usage.ru_utime.tv_usec + usage.ru_stime.tv_usec >
           cpus * elapsed / 10 * 9;
}

void aj_poller_finish(AjWatchdog *watchdog)
{
    g_clear_handle_id(&watchdog->poll_timer, g_source_remove);
    check_scratch(watchdog, &(gint64){ 0 });
    if (watchdog->limits[AJ_LIMIT_CPUS].method == AJ_METHOD_AFFINITY && used_all_cpus(watchdog))
        aj_watchdog_report(watchdog, AJ_LIMIT_CPUS, NULL);
}
