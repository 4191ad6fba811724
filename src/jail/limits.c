#include "jail/limits.h"

#include <sched.h>
#include <sys/resource.h>

#include "common/error.h"

static gboolean limit_tasks(gint64 most, GError **error)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NPROC, &limit) == 0) {
        limit.rlim_max = MIN(limit.rlim_max, (rlim_t)most + 1); /* one more for init */
        limit.rlim_cur = MIN(limit.rlim_cur, limit.rlim_max);
        if (setrlimit(RLIMIT_NPROC, &limit) == 0)
            return TRUE;
    }
    return aj_fail_errno(error, "cannot limit the jail's tasks");
}

/* Starting from the CPU that we happen to be on spreads jails over the machine. */
static gboolean limit_cpus(gint64 thousandths, GError **error)
{
    int first = MAX(sched_getcpu(), 0);
    cpu_set_t allowed;
    cpu_set_t chosen;

    CPU_ZERO(&chosen);
    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return aj_fail_errno(error, "cannot limit the jail's CPUs");

    for (int i = 0; i < CPU_SETSIZE && CPU_COUNT(&chosen) < (thousandths + 999) / 1000; i++)
        if (CPU_ISSET((first + i) % CPU_SETSIZE, &allowed))
            CPU_SET((first + i) % CPU_SETSIZE, &chosen);

    return sched_setaffinity(0, sizeof chosen, &chosen) == 0 ||
           aj_fail_errno(error, "cannot limit the jail's CPUs");
}

/* Memory is not limited by RLIMIT_AS, since Node and Java reserve far more than they use. */
gboolean aj_limits_impose(const AjLimits *limits, GError **error)
{
    const AjLimit *tasks = &limits->of[AJ_LIMIT_TASKS];
    const AjLimit *cpus = &limits->of[AJ_LIMIT_CPUS];

    return (tasks->method != AJ_METHOD_RLIMIT || limit_tasks(tasks->amount, error)) &&
           (cpus->method != AJ_METHOD_AFFINITY || limit_cpus(cpus->amount, error));
}
