#include "jail/syscalls.h"

#include <seccomp.h>

#include "common/filter.h"
#include "host/filter_builder.h"
#include "host/id_filter.h"

/* Of the allowed calls, only those that have rules are sent to the supervisor. */
static AjFilterKind choose_guards(const AjLaunch *launch)
{
    gboolean gated =
        (launch->gate == AJ_GATE_SECCOMP || !(launch->plan->features & AJ_HAS_OWN_NETWORK)) &&
        aj_policy_number(launch->plan->policy, AJ_SETTING_NETWORK) == AJ_NETWORK_ALLOWLIST;

    if (launch->learns)
        return AJ_FILTER_LEARNING_GUARDS;
    if (launch->plan->machine.listens_for_exec)
        return gated ? AJ_FILTER_GATED_EXEC_GUARDS : AJ_FILTER_EXEC_GUARDS;
    return gated ? AJ_FILTER_GATED_GUARDS : AJ_FILTER_GUARDS;
}

gboolean aj_syscalls_need_listener(const AjLaunch *launch)
{
    return choose_guards(launch) != AJ_FILTER_GUARDS;
}

static GString *get_filter(const AjLaunch *launch, AjFilterKind kind, GError **error)
{
    const AjPolicy *policy = launch->plan->policy;

    if (launch->learns || policy->rules[AJ_SECTION_SYSCALLS]->len > 0)
        return aj_filter_build(kind, seccomp_arch_native(), policy, error);
    return g_string_new_len((const char *)aj_filters[kind].filter,
                            (gssize)(aj_filters[kind].len * sizeof(struct sock_filter)));
}

gboolean aj_syscalls_send_filters(const AjJail *jail, const AjLaunch *launch, GError **error)
{
    const AjPlan *plan = launch->plan;
    gboolean listens = plan->machine.has_listener || aj_syscalls_need_listener(launch);
    AjFilterKind allowlist = launch->learns ? AJ_FILTER_LEARNING_ALLOWLIST : AJ_FILTER_ALLOWLIST;
    g_autoptr(GString) body =
        get_filter(launch, listens ? allowlist : AJ_FILTER_SILENT_ALLOWLIST, error);
    g_autoptr(GString) guards =
        body == NULL
            ? NULL
            : get_filter(launch, listens ? choose_guards(launch) : AJ_FILTER_SILENT_GUARDS, error);

    if (guards == NULL)
        return FALSE;
    if (plan->features & AJ_HAS_OWN_IDS) {
        g_autoptr(GString) ids = aj_id_filter_build(plan->policy, listens);

        g_string_prepend_len(guards, ids->str, (gssize)ids->len);
    }

    guint32 numbers[] = { GUINT32_TO_LE(listens), GUINT32_TO_LE(body->len) };
    g_string_prepend_len(body, (char *)numbers, sizeof numbers);
    /* The guards go last, since they forbid making a listener. */
    g_string_append_len(body, guards->str, (gssize)guards->len);
    return aj_jail_send(jail, &(AjFrame){ AJ_INIT_CONFINE, 0, body->len, body->str }, error);
}

gboolean aj_syscalls_fix_affinity(const AjLaunch *launch, GError **error)
{
    return launch->limits->of[AJ_LIMIT_CPUS].method != AJ_METHOD_AFFINITY ||
           aj_filter_load(&aj_filters[AJ_FILTER_FIXED_AFFINITY], NULL, error);
}
