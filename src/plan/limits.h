/* The [limits] of a policy, each with the method that enforces it on this machine. */
#pragma once

#include "host/cgroup.h"
#include "plan/features.h"
#include "policy/policy.h"

typedef enum {
    AJ_LIMIT_MEMORY, /* bytes */
    AJ_LIMIT_CPUS,   /* thousandths */
    AJ_LIMIT_TASKS,
    AJ_LIMIT_SCRATCH, /* bytes */
    AJ_LIMIT_COUNT,
} AjLimitKind;

typedef enum {
    AJ_METHOD_NONE,
    AJ_METHOD_CGROUP,
    AJ_METHOD_WATCHDOG,
    AJ_METHOD_AFFINITY,
    AJ_METHOD_RLIMIT,
    AJ_METHOD_TMPFS,
} AjLimitMethod;

typedef struct {
    const AjRule *rule;
    gint64 amount;
    AjLimitMethod method;
} AjLimit;

typedef struct {
    AjLimit of[AJ_LIMIT_COUNT];
} AjLimits;

/* Returns the controllers that the user's limits need. Default limits do not justify a cgroup. */
AjControllers aj_limits_controllers_needed(const AjPolicy *policy);

AjLimitMethod aj_limit_choose_method(AjLimitKind kind, AjControllers controllers);
gboolean aj_limits_choose(const AjPolicy *policy, AjControllers controllers, AjFeatures features,
                          AjLimits *limits, GError **error);

gboolean aj_limit_is_default(const AjLimit *limit);
const char *aj_limit_name(AjLimitKind kind);
const char *aj_limit_method_name(AjLimitMethod method);
