#include "limits/watchdog.h"

#include <fcntl.h>
#include <glib-unix.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/text.h"
#include "common/tree.h"
#include "host/processes.h"

enum {
    COMMAND_PID = 2, /* init's first child */
    SHORTEST_PAUSE_MS = 10,
    LONGEST_PAUSE_MS = 2000,
    /* About the fastest that a runaway grows, which says how long we can look away. */
    BYTES_PER_MS = 4 * 1024 * 1024,
    TASKS_PER_MS = 4,
    /* One that takes longer is stuck in the kernel, and the rest must not go unwatched. */
    DYING_US = 5 * G_USEC_PER_SEC,
};

/* A file of the cgroup that signals its changes. */
typedef struct {
    int fd;
    guint watch;
} Alarm;

struct AjWatchdog {
    const AjLimit *limits;
    const AjCgroup *cgroup;
    gboolean shares_host_pids; /* then `proc` is the whole machine's */
    pid_t command;
    int proc;
    int scratch;
    AjAudit *audit;
    AjSummary *summary;
    gint64 started;
    gboolean reported[AJ_LIMIT_COUNT];
    int victim; /* the directory in /proc of the last one killed, until its memory is free */
    gint64 victim_expires;
    guint timer;
    Alarm alarms[2];
};

/* `killed` may be NULL. */
static void report(AjWatchdog *watchdog, AjLimitKind kind, const char *killed)
{
    const AjLimit *limit = &watchdog->limits[kind];
    const char *name = aj_limit_name(kind);

    if (watchdog->reported[kind] && killed == NULL)
        return;
    watchdog->reported[kind] = TRUE;

    g_autofree char *program = killed == NULL ? NULL : aj_text_escape(killed);
    g_autofree char *outcome = g_strdup_printf(killed == NULL ? "%s" : ", and %s was killed",
                                               killed == NULL ? "" : program);
    g_autofree char *amount = limit->amount == limit->rule->number
                                  ? g_strdup(limit->rule->value)
                                  : g_format_size_full(limit->amount, G_FORMAT_SIZE_IEC_UNITS);
    g_autofree char *option =
        g_strconcat(kind == AJ_LIMIT_SCRATCH ? "--set limits." : "--", name, NULL);

    aj_audit_record(watchdog->audit,
                    &(AjEvent){ "limit", name, .rule = limit->rule, .program = program,
                                .reason = killed == NULL ? NULL : "killed" });
    aj_summary_add_notice(watchdog->summary, "the %s limit of %s was reached%s; raise it with %s%s",
                          name, amount, outcome, option, kind == AJ_LIMIT_SCRATCH ? "=SIZE" : "");
}

static GArray *take_census(AjWatchdog *watchdog)
{
    g_autoptr(GArray) all = aj_processes_list(watchdog->proc);

    if (!watchdog->shares_host_pids)
        return g_steal_pointer(&all);

    GArray *members = aj_processes_of_jail(all, getpid());
    pid_t first = 0;

    for (guint i = 0; i < members->len; i++)
        if (first == 0 || g_array_index(members, AjProcess, i).pid < first)
            first = g_array_index(members, AjProcess, i).pid;
    watchdog->command = watchdog->command != 0 ? watchdog->command : first;
    return members;
}

static int kill_process(const AjWatchdog *watchdog, const AjProcess *process)
{
    g_autofree char *name = g_strdup_printf("%d", process->pid);
    int directory = aj_tree_open(watchdog->proc, name, O_RDONLY | O_DIRECTORY);

    syscall(SYS_pidfd_send_signal, directory, SIGKILL, NULL, 0); /* It may have ended already. */
    return directory;
}

static gboolean victim_is_dying(AjWatchdog *watchdog)
{
    g_autoptr(GString) status = aj_tree_read(watchdog->victim, "status", G_MAXUINT16);

    if (status != NULL && g_get_monotonic_time() < watchdog->victim_expires &&
        (aj_text_after_key(status->str, "State:\tZ") == NULL ||
         aj_text_number_after_key(status->str, "Threads:") > 1))
        return TRUE;
    aj_fd_clear(&watchdog->victim);
    return FALSE;
}

/* The command, or where that is a small wrapper around one child, what it wraps. */
static const AjProcess *find_agent(pid_t command, const GArray *processes, gint64 total)
{
    const AjProcess *agent = NULL;

    for (guint depth = 0; depth < processes->len && (agent == NULL || agent->memory < total / 10);
         depth++) {
        const AjProcess *child = NULL;
        guint children = 0;

        for (guint i = 0; i < processes->len; i++) {
            const AjProcess *process = &g_array_index(processes, AjProcess, i);

            if (agent == NULL ? process->pid == command : process->parent == agent->pid) {
                child = process;
                children++;
            }
        }
        if (children != 1)
            break;
        agent = child;
    }
    return agent;
}

/* The largest go first, but the agent only when the rest hardly matter. */
static void free_memory(AjWatchdog *watchdog, const GArray *processes, gint64 excess)
{
    gint64 total = aj_processes_total(processes).memory;
    const AjProcess *agent = find_agent(watchdog->command, processes, total);

    for (guint i = 0; i < processes->len && excess >= 0; i++) {
        const AjProcess *process = &g_array_index(processes, AjProcess, i);

        if (process == agent && agent->memory < total / 10 * 9)
            continue;

        aj_autofd int victim = kill_process(watchdog, process);
        if (watchdog->victim < 0) {
            watchdog->victim = aj_fd_steal(&victim);
            watchdog->victim_expires = g_get_monotonic_time() + DYING_US;
        }
        report(watchdog, AJ_LIMIT_MEMORY, process->name);
        excess -= process->memory;
    }
}

/* What processes map of the scratch must not count twice. */
static gint64 add_up(const GArray *processes, gint64 in_scratch)
{
    AjProcess total = aj_processes_total(processes);

    return total.memory + MAX(in_scratch - total.shared_memory, 0);
}

/* Each of these returns for how many milliseconds it is safe to look away. */
static gint64 check_memory(AjWatchdog *watchdog, GArray *processes, gint64 in_scratch)
{
    gint64 limit = watchdog->limits[AJ_LIMIT_MEMORY].amount;

    if (add_up(processes, in_scratch) > limit)
        aj_processes_read_pss(watchdog->proc, processes);

    gint64 room = limit - add_up(processes, in_scratch);
    if (room < 0 && !victim_is_dying(watchdog))
        free_memory(watchdog, processes, -room);
    return room / BYTES_PER_MS;
}

static gint64 check_tasks(AjWatchdog *watchdog, const GArray *processes)
{
    const AjLimit *limit = &watchdog->limits[AJ_LIMIT_TASKS];
    gint64 room = limit->amount - aj_processes_total(processes).tasks;

    if (room <= 0)
        report(watchdog, AJ_LIMIT_TASKS, NULL);

    /* Killing only the excess would feed a fork bomb. */
    for (guint i = 0; room < 0 && limit->method == AJ_METHOD_WATCHDOG && i < processes->len; i++) {
        const AjProcess *process = &g_array_index(processes, AjProcess, i);

        if (process->pid != watchdog->command || process->tasks > limit->amount)
            aj_fd_clear(&(int){ kill_process(watchdog, process) });
    }
    return room / TASKS_PER_MS;
}

static gint64 check_scratch(AjWatchdog *watchdog, gint64 *used)
{
    struct statfs system;

    if (fstatfs(watchdog->scratch, &system) < 0)
        return LONGEST_PAUSE_MS;

    *used = (gint64)(system.f_blocks - system.f_bfree) * system.f_bsize;
    if (system.f_bfree == 0 || system.f_ffree == 0)
        report(watchdog, AJ_LIMIT_SCRATCH, NULL);
    return (gint64)system.f_bfree * system.f_bsize / BYTES_PER_MS;
}

/* The defaults are held by the kernel, and naming them is not worth waking an idle laptop. */
static gboolean needs_patrol(const AjLimit *limit)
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
    g_autoptr(GArray) processes = take_census(watchdog);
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

    /* Looking takes at most a fifth of our time. */
    gint64 rest = (g_get_monotonic_time() - start) / 250;
    watchdog->timer = g_timeout_add(CLAMP(MAX(pause, rest), SHORTEST_PAUSE_MS, LONGEST_PAUSE_MS),
                                    poll_usage, data);
    return G_SOURCE_REMOVE;
}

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

/* The kernel would kill the largest process, and that is often the agent. */
static void forestall_oom_killer(AjWatchdog *watchdog)
{
    if (cgroup_excess(watchdog) <= 0)
        return;

    g_autoptr(GArray) processes = take_census(watchdog);
    aj_processes_read_pss(watchdog->proc, processes);

    /* If the hog has ended meanwhile, the agent must not pay for it. */
    gint64 excess = cgroup_excess(watchdog);
    if (excess > 0)
        free_memory(watchdog, processes, excess);
}

static void read_counters(AjWatchdog *watchdog)
{
    static const struct {
        AjLimitKind kind;
        const char *file;
        const char *key;
    } counters[] = {
        { AJ_LIMIT_MEMORY, "memory.events", "oom" },
        { AJ_LIMIT_CPUS, "cpu.stat", "nr_throttled" },
        { AJ_LIMIT_TASKS, "pids.events", "max" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(counters); i++)
        if (watchdog->limits[counters[i].kind].method == AJ_METHOD_CGROUP &&
            !watchdog->reported[counters[i].kind] &&
            aj_cgroup_read(watchdog->cgroup, counters[i].file, counters[i].key) > 0)
            report(watchdog, counters[i].kind, NULL);
}

static gboolean on_alarm(int fd, GIOCondition condition, gpointer data)
{
    AjWatchdog *watchdog = data;
    char ignored[512];

    (void)condition;
    /* Only a read ends the signal. */
    if (pread(fd, ignored, sizeof ignored, 0) < 0)
        return G_SOURCE_CONTINUE;

    if (watchdog->limits[AJ_LIMIT_MEMORY].method == AJ_METHOD_CGROUP && !victim_is_dying(watchdog))
        forestall_oom_killer(watchdog);
    read_counters(watchdog);
    return G_SOURCE_CONTINUE;
}

static gboolean set_alarm(AjWatchdog *watchdog, Alarm *alarm, AjLimitKind kind, const char *file,
                          GError **error)
{
    if (watchdog->limits[kind].method != AJ_METHOD_CGROUP)
        return TRUE;

    alarm->fd = aj_tree_open(watchdog->cgroup->fd, file, O_RDONLY);
    if (alarm->fd < 0)
        return aj_fail_errno(error, "cannot watch the cgroup's %s", file);
    alarm->watch = g_unix_fd_add(alarm->fd, G_IO_PRI, on_alarm, watchdog);
    return TRUE;
}

AjWatchdog *aj_watchdog_new(const AjLimits *limits, const AjCgroup *cgroup, AjFeatures features,
                            int proc, int scratch, AjAudit *audit, AjSummary *summary,
                            GError **error)
{
    AjWatchdog *watchdog = g_new(AjWatchdog, 1);

    *watchdog = (AjWatchdog){
        .limits = limits->of,
        .cgroup = cgroup,
        .shares_host_pids = !(features & AJ_HAS_OWN_PIDS),
        .command = !(features & AJ_HAS_OWN_PIDS) ? 0 : COMMAND_PID,
        .proc = proc,
        .scratch = scratch,
        .audit = audit,
        .summary = summary,
        .started = g_get_monotonic_time(),
        .victim = -1,
        .alarms = { { -1, 0 }, { -1, 0 } },
    };
    for (AjLimitKind kind = 0; kind < AJ_LIMIT_COUNT && watchdog->timer == 0; kind++)
        if (needs_patrol(&watchdog->limits[kind]))
            watchdog->timer = g_timeout_add(SHORTEST_PAUSE_MS, poll_usage, watchdog);

    if (set_alarm(watchdog, &watchdog->alarms[0], AJ_LIMIT_MEMORY, "memory.events", error) &&
        set_alarm(watchdog, &watchdog->alarms[1], AJ_LIMIT_TASKS, "pids.events", error))
        return watchdog;

    aj_watchdog_free(watchdog);
    return NULL;
}

/* Affinity leaves no trace, but CPUs that were busy nearly all of the time were too few. */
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

void aj_watchdog_last_look(AjWatchdog *watchdog)
{
    g_clear_handle_id(&watchdog->timer, g_source_remove);
    check_scratch(watchdog, &(gint64){ 0 });
    read_counters(watchdog);
    if (watchdog->limits[AJ_LIMIT_CPUS].method == AJ_METHOD_AFFINITY && used_all_cpus(watchdog))
        report(watchdog, AJ_LIMIT_CPUS, NULL);
}

void aj_watchdog_free(AjWatchdog *watchdog)
{
    for (gsize i = 0; i < G_N_ELEMENTS(watchdog->alarms); i++) {
        g_clear_handle_id(&watchdog->alarms[i].watch, g_source_remove);
        aj_fd_clear(&watchdog->alarms[i].fd);
    }
    g_clear_handle_id(&watchdog->timer, g_source_remove);
    aj_fd_clear(&watchdog->victim);
    g_free(watchdog);
}
