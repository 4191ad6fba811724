#include "jail/syscalls.h"

#include <seccomp.h>

#include "common/filter.h"

static const struct sock_fprog *const prebuilt[] = {
    [AJ_FILTER_ALLOWLIST] = &aj_filter_allowlist,
    [AJ_FILTER_GUARDS] = &aj_filter_guards,
    [AJ_FILTER_GATED_GUARDS] = &aj_filter_gated_guards,
    [AJ_FILTER_EXEC_GUARDS] = &aj_filter_exec_guards,
    [AJ_FILTER_GATED_EXEC_GUARDS] = &aj_filter_gated_exec_guards,
};

AjFilterKind aj_syscalls_choose_guards(const AjLaunch *launch)
{
    gboolean gated =
        (launch->gate == AJ_GATE_SECCOMP || !(launch->plan->features & AJ_HAS_OWN_NETWORK)) &&
        aj_policy_number(launch->plan->policy, AJ_SETTING_NETWORK) == AJ_NETWORK_ALLOWLIST;

    if (launch->learns)
        return AJ_FILTER_LEARNING_GUARDS;
    if (launch->guards_commands)
        return gated ? AJ_FILTER_GATED_EXEC_GUARDS : AJ_FILTER_EXEC_GUARDS;
    return gated ? AJ_FILTER_GATED_GUARDS : AJ_FILTER_GUARDS;
}

static struct sock_fprog as_program(const GString *compiled)
{
    return (struct sock_fprog){ compiled->len / sizeof(struct sock_filter), (void *)compiled->str };
}

gboolean aj_syscalls_confine(const AjPolicy *policy, AjFilterKind guards, int *listener,
                             GError **error)
{
    gboolean learns = guards == AJ_FILTER_LEARNING_GUARDS;
    struct sock_fprog programs[] = { *prebuilt[AJ_FILTER_ALLOWLIST],
                                     *prebuilt[learns ? AJ_FILTER_GUARDS : guards] };
    g_autoptr(GString) own_allowlist = NULL;
    g_autoptr(GString) own_guards = NULL;

    *listener = -1;
    if (learns || (policy != NULL && policy->rules[AJ_SECTION_SYSCALLS]->len > 0)) {
        own_allowlist = aj_filter_build(learns ? AJ_FILTER_LEARNING_ALLOWLIST : AJ_FILTER_ALLOWLIST,
                                        seccomp_arch_native(), policy, error);
        own_guards = own_allowlist == NULL
                         ? NULL
                         : aj_filter_build(guards, seccomp_arch_native(), policy, error);
        if (own_guards == NULL)
            return FALSE;
        programs[0] = as_program(own_allowlist);
        programs[1] = as_program(own_guards);
    }

    /* The guards go last, since they forbid making a listener. */
    return aj_filter_load(&programs[0], NULL, error) &&
           aj_filter_load(&programs[1], guards == AJ_FILTER_GUARDS ? NULL : listener, error);
}
