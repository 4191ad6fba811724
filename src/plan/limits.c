#include "plan/limits.h"

#include <sys/utsname.h>
#include <unistd.h>

#include "common/error.h"

static const struct {
    AjSetting setting;
    AjControllers controller;
    AjLimitMethod otherwise;
} kinds[AJ_LIMIT_COUNT] = {
    [AJ_LIMIT_MEMORY] = { AJ_SETTING_MEMORY, AJ_CONTROLLER_MEMORY, AJ_METHOD_WATCHDOG },
    [AJ_LIMIT_CPUS] = { AJ_SETTING_CPUS, AJ_CONTROLLER_CPU, AJ_METHOD_AFFINITY },
    [AJ_LIMIT_TASKS] = { AJ_SETTING_TASKS, AJ_CONTROLLER_PIDS, AJ_METHOD_RLIMIT },
    [AJ_LIMIT_SCRATCH] = { AJ_SETTING_SCRATCH_SIZE, 0, AJ_METHOD_TMPFS },
};

const char *aj_limit_name(AjLimitKind kind)
{
    return aj_setting_key(kinds[kind].setting);
}

const char *aj_limit_method_name(AjLimitMethod method)
{
    static const char *const names[] = {
        [AJ_METHOD_NONE] = "none",         [AJ_METHOD_CGROUP] = "cgroup",
        [AJ_METHOD_WATCHDOG] = "watchdog", [AJ_METHOD_AFFINITY] = "affinity",
        [AJ_METHOD_RLIMIT] = "rlimit",     [AJ_METHOD_TMPFS] = "tmpfs",
    };

    return names[method];
}

gboolean aj_limit_is_default(const AjLimit *limit)
{
    return limit->rule->origin.layer == AJ_LAYER_BASE;
}

AjControllers aj_limits_controllers_needed(const AjPolicy *policy)
{
    AjControllers needed = 0;

    for (AjLimitKind kind = 0; kind < AJ_LIMIT_COUNT; kind++) {
        const AjRule *rule = aj_policy_setting(policy, kinds[kind].setting);

        if (rule->number != AJ_NO_LIMIT && rule->origin.layer != AJ_LAYER_BASE)
            needed |= kinds[kind].controller;
    }
    return needed;
}

/* RLIMIT_NPROC does not apply to root, and before Linux 5.14 it counts all of the user's tasks. */
static gboolean rlimit_counts_the_jail(void)
{
    struct utsname system;

    return getuid() != 0 && uname(&system) == 0 && strverscmp(system.release, "5.14") >= 0;
}

AjLimitMethod aj_limit_choose_method(AjLimitKind kind, AjControllers controllers)
{
    if (controllers & kinds[kind].controller)
        return AJ_METHOD_CGROUP;
    return kind == AJ_LIMIT_TASKS && !rlimit_counts_the_jail() ? AJ_METHOD_WATCHDOG
                                                               : kinds[kind].otherwise;
}

gboolean aj_limits_choose(const AjPolicy *policy, AjControllers controllers, AjFeatures features,
                          AjLimits *limits, GError **error)
{
    AjLimit *scratch = &limits->of[AJ_LIMIT_SCRATCH];

    for (AjLimitKind kind = 0; kind < AJ_LIMIT_COUNT; kind++) {
        const AjRule *rule = aj_policy_setting(policy, kinds[kind].setting);
        AjLimitMethod method = aj_limit_choose_method(kind, controllers);

        /* Outside a user namespace, RLIMIT_NPROC would count all of the user's processes. */
        if (!(features & AJ_HAS_OWN_PIDS) && method == AJ_METHOD_RLIMIT)
            method = AJ_METHOD_WATCHDOG;

        limits->of[kind] =
            (AjLimit){ rule, rule->number, rule->number == AJ_NO_LIMIT ? AJ_METHOD_NONE : method };
    }

    if (aj_limit_is_default(scratch)) {
        /* A full /tmp should fail a write, and not get a process killed. */
        scratch->amount = MIN(scratch->amount, limits->of[AJ_LIMIT_MEMORY].amount / 4 * 3);
    } else if (scratch->method != AJ_METHOD_NONE &&
               (!(features & AJ_HAS_MOUNTS) ||
                aj_policy_number(policy, AJ_SETTING_SCRATCH) == AJ_SCRATCH_DISK)) {
        g_autofree char *origin = aj_origin_format(&scratch->rule->origin);

        return aj_fail(error,
                       "%s: scratch on disk cannot be held to a size; use jail.scratch = memory, "
                       "or limits.scratch = none",
                       origin);
    }
    if (!(features & AJ_HAS_MOUNTS))
        scratch->method = AJ_METHOD_NONE;
    return TRUE;
}
