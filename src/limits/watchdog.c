#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/text.h"
#include "common/tree.h"
#include "limits/victim.h"
#include "limits/watchdog_parts.h"
#include "protocol/init_protocol.h"

enum {
    /* A victim that takes longer to die is stuck in the kernel, and is no longer waited for. */
    DYING_US = 5 * G_USEC_PER_SEC,
};

void aj_watchdog_report(AjWatchdog *watchdog, AjLimitKind kind, const char *killed)
{
    const AjLimit *limit = &watchdog->limits[kind];
    const char *name = aj_limit_name(kind);

    if (watchdog->reported[kind] && killed == NULL)
        return;
    watchdog->reported[kind] = TRUE;

    g_autofree char *program = killed == NULL ? NULL : aj_text_escape(killed);
    g_autofree char *outcome =
        killed == NULL ? g_strdup("") : g_strdup_printf(", and %s was killed", program);
    g_autofree char *amount = limit->amount == limit->rule->number
                                  ? g_strdup(limit->rule->value)
                                  : g_format_size_full(limit->amount, G_FORMAT_SIZE_IEC_UNITS);
    g_autofree char *option =
        g_strconcat(kind == AJ_LIMIT_SCRATCH ? "--set limits." : "--", name, NULL);

    aj_audit_record(watchdog->decider->audit,
                    &(AjEvent){ "limit", name, .rule = limit->rule, .program = program,
                                .reason = killed == NULL ? NULL : "killed" });
    aj_summary_add_notice(watchdog->decider->summary,
                          "the %s limit of %s was reached%s; raise it with %s%s", name, amount,
                          outcome, option, kind == AJ_LIMIT_SCRATCH ? "=SIZE" : "");
}

GArray *aj_watchdog_list(AjWatchdog *watchdog)
{
    g_autoptr(GArray) all = aj_processes_list(watchdog->handles[AJ_HANDLE_PROC]);

    if (watchdog->decider->run->plan->features & AJ_HAS_OWN_PIDS)
        return g_steal_pointer(&all);
    return aj_processes_of_jail(all, getpid());
}

int aj_watchdog_kill(const AjWatchdog *watchdog, pid_t pid)
{
    g_autofree char *name = g_strdup_printf("%d", pid);
    int directory = aj_tree_open(watchdog->handles[AJ_HANDLE_PROC], name, O_RDONLY | O_DIRECTORY);

    syscall(SYS_pidfd_send_signal, directory, SIGKILL, NULL, 0); /* It may have ended already. */
    return directory;
}

gboolean aj_watchdog_victim_is_dying(AjWatchdog *watchdog)
{
    g_autoptr(GString) status = aj_tree_read(watchdog->victim, "status", G_MAXUINT16);

    if (status != NULL && g_get_monotonic_time() < watchdog->victim_expires &&
        (aj_text_after_key(status->str, "State:\tZ") == NULL ||
         aj_text_number_after_key(status->str, "Threads:") > 1))
        return TRUE;
    aj_fd_clear(&watchdog->victim);
    return FALSE;
}

void aj_watchdog_free_memory(AjWatchdog *watchdog, const GArray *processes, gint64 excess)
{
    g_autoptr(GPtrArray) victims =
        aj_victims_for_memory(processes, watchdog->jail->command, excess);

    for (guint i = 0; i < victims->len; i++) {
        const AjProcess *process = victims->pdata[i];
        aj_autofd int directory = aj_watchdog_kill(watchdog, process->pid);

        if (watchdog->victim < 0) {
            watchdog->victim = aj_fd_steal(&directory);
            watchdog->victim_expires = g_get_monotonic_time() + DYING_US;
        }
        aj_watchdog_report(watchdog, AJ_LIMIT_MEMORY, process->name);
    }
}

AjWatchdog *aj_watchdog_new(AjDecider *decider, const AjJailCgroup *cgroup, const AjJail *jail,
                            const int *handles, GError **error)
{
    AjWatchdog *watchdog = g_new(AjWatchdog, 1);

    *watchdog =
        (AjWatchdog){ decider, cgroup->limits.of, cgroup->cgroup, jail, handles, .victim = -1 };
    aj_poller_start(watchdog);
    if (!aj_cgroup_events_start(watchdog, error))
        g_clear_pointer(&watchdog, aj_watchdog_free);
    return watchdog;
}

void aj_watchdog_finish(AjWatchdog *watchdog)
{
    aj_poller_finish(watchdog);
    aj_cgroup_events_report(watchdog);
}

void aj_watchdog_free(AjWatchdog *watchdog)
{
    for (AjLimitKind kind = 0; kind < AJ_LIMIT_COUNT; kind++) {
        if (watchdog->cgroup_sources[kind] != 0) {
            g_source_remove(watchdog->cgroup_sources[kind]);
            aj_fd_clear(&watchdog->cgroup_files[kind]);
        }
    }
    g_clear_handle_id(&watchdog->poll_timer, g_source_remove);
    aj_fd_clear(&watchdog->victim);
    g_free(watchdog);
}
