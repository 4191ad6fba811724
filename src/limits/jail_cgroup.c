#include "limits/jail_cgroup.h"

#include <stdint.h>

#include "common/error.h"

enum {
    CPU_PERIOD_US = 100000,
};

gboolean aj_jail_cgroup_create(AjJailCgroup *jail, const AjPlan *plan, const char *run_id,
                               AjSummary *summary, GError **error)
{
    AjCgroupSite site = plan->machine.site;
    g_autoptr(GError) cause = NULL;

    *jail = (AjJailCgroup){ .limits = plan->machine.limits };
    if (site.place == AJ_CGROUP_NOWHERE)
        return TRUE;

    jail->cgroup = aj_cgroup_new(site, run_id, &cause);
    if (jail->cgroup == NULL) {
        aj_error_add_cure(&cause, AJ_CGROUP_CURE);
        if (!aj_machine_allow_fallback(plan->policy, cause, error))
            return FALSE;
        if (site.controllers != 0)
            aj_summary_add_warning(summary, "the limits were held without a cgroup: %s",
                                   cause->message);
    }
    return aj_limits_choose(plan->policy, jail->cgroup == NULL ? 0 : jail->cgroup->controllers,
                            plan->features, &jail->limits, error);
}

static gboolean set_memory(const AjCgroup *cgroup, gint64 bytes, GError **error)
{
    g_autoptr(GError) failure = NULL;

    /* Swap would let the jail exceed the limit. A kernel without swap lacks this file. */
    if (!aj_cgroup_write(cgroup, "memory.swap.max", &failure, "0") && failure->code != ENOENT) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return FALSE;
    }
    return aj_cgroup_write(cgroup, "memory.max", error, "%jd", (intmax_t)bytes) &&
           aj_cgroup_write(cgroup, "memory.high", error, "%jd",
                           (intmax_t)aj_machine_high_memory(bytes));
}

gboolean aj_jail_cgroup_admit(const AjJailCgroup *jail, pid_t init, GError **error)
{
    const AjCgroup *cgroup = jail->cgroup;
    const AjLimit *memory = &jail->limits.of[AJ_LIMIT_MEMORY];
    const AjLimit *cpus = &jail->limits.of[AJ_LIMIT_CPUS];
    const AjLimit *tasks = &jail->limits.of[AJ_LIMIT_TASKS];

    if (cgroup == NULL)
        return TRUE;
    return (memory->method != AJ_METHOD_CGROUP || set_memory(cgroup, memory->amount, error)) &&
           (cpus->method != AJ_METHOD_CGROUP ||
            aj_cgroup_write(cgroup, "cpu.max", error, "%jd %d",
                            (intmax_t)cpus->amount * CPU_PERIOD_US / 1000, CPU_PERIOD_US)) &&
           (tasks->method != AJ_METHOD_CGROUP ||
            aj_cgroup_write(cgroup, "pids.max", error, "%jd", (intmax_t)tasks->amount + 1)) &&
           aj_cgroup_write(cgroup, "cgroup.procs", error, "%d", init);
}
