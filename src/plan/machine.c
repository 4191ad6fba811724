#include "plan/machine.h"

#include "common/error.h"
#include "host/filter_builder.h"
#include "host/privilege.h"

static gboolean wants_gate(const AjPolicy *policy, gint64 which)
{
    return aj_policy_number(policy, AJ_SETTING_NETWORK) == AJ_NETWORK_ALLOWLIST &&
           aj_policy_number(policy, AJ_SETTING_GATE) == which;
}

gboolean aj_machine_allow_fallback(const AjPolicy *policy, const GError *cause, GError **error)
{
    return !wants_gate(policy, AJ_GATE_BPF) ||
           aj_fail(error, "gate = bpf cannot be had: %s", cause->message);
}

static gboolean refuse_without_listener(const AjRule *rule, const GError *cause, GError **error)
{
    g_autofree char *origin = aj_origin_format(&rule->origin);

    return aj_fail(error, "%s: this needs a seccomp listener: %s; or leave the rule out", origin,
                   cause->message);
}

/* Stand-ins are mounts, and they ask over a socket. */
static gboolean can_use_stand_ins(const AjPolicy *policy, AjFeatures features)
{
    return (features & AJ_HAS_MOUNTS) && aj_filter_allows(policy, "socket") &&
           aj_filter_allows(policy, "connect");
}

/* Commands go to stand-ins if they can, since a signal can interrupt a call to the listener. */
static void choose_listener_for_exec(AjMachine *machine, const AjPolicy *policy,
                                     AjFeatures features)
{
    /* A debugger reads the program's file, and would find the stand-in's. */
    machine->listens_for_exec = machine->has_command_hook &&
                                (machine->wants_every_exec || aj_filter_allows(policy, "ptrace") ||
                                 !can_use_stand_ins(policy, features));
}

static gboolean do_without_listener_for_exec(AjMachine *machine, const AjPolicy *policy,
                                             AjFeatures features, const GError *cause,
                                             GPtrArray *warnings, GError **error)
{
    const GPtrArray *commands = policy->rules[AJ_SECTION_COMMANDS];

    machine->listens_for_exec = FALSE;
    if (machine->uncovered_rule != NULL)
        return refuse_without_listener(machine->uncovered_rule, cause, error);
    if (!machine->has_command_hook || can_use_stand_ins(policy, features))
        return TRUE;

    for (guint i = 0; i < commands->len; i++) {
        const AjRule *rule = commands->pdata[i];

        if (!aj_rule_is_built_in(rule) && rule->verdict != AJ_VERDICT_ALLOW)
            return refuse_without_listener(rule, cause, error);
    }
    g_ptr_array_set_size(machine->covered, 0);
    g_ptr_array_add(warnings, g_strdup("command rules are not in force, since there is no seccomp "
                                       "listener here: nothing asks before a push, or takes a "
                                       "checkpoint before a command"));
    return TRUE;
}

/*
 * The seccomp gate and some command rules need a seccomp listener. A process can have only one, so
 * if a filter around agentjail holds it, they fall back or are refused.
 */
static gboolean assign_listener(AjMachine *machine, const AjPolicy *policy, AjFeatures features,
                                AjListenerProbe listener_is_taken, GPtrArray *warnings,
                                GError **error)
{
    gboolean is_automatic = wants_gate(policy, AJ_GATE_AUTO);
    g_autoptr(GError) cause = NULL;

    /* On the host's network, connections reach the proxy only through the listener. */
    gboolean proxy_needs_listener =
        !(features & AJ_HAS_OWN_NETWORK) &&
        aj_policy_number(policy, AJ_SETTING_NETWORK) == AJ_NETWORK_ALLOWLIST;

    machine->has_listener = !listener_is_taken(&cause);
    if (proxy_needs_listener && !machine->has_listener)
        return aj_fail(
            error,
            "without namespaces, the allowlist needs a seccomp listener: %s, or use --net none",
            cause->message);

    machine->other_gate =
        proxy_needs_listener || wants_gate(policy, AJ_GATE_PROXY) ? AJ_GATE_PROXY : AJ_GATE_SECCOMP;
    choose_listener_for_exec(machine, policy, features);
    if ((!machine->listens_for_exec && !is_automatic && !wants_gate(policy, AJ_GATE_SECCOMP)) ||
        machine->has_listener) {
        if (machine->listens_for_exec)
            g_ptr_array_set_size(machine->covered, 0);
        return TRUE;
    }

    if (wants_gate(policy, AJ_GATE_SECCOMP))
        return refuse_without_listener(aj_policy_setting(policy, AJ_SETTING_GATE), cause, error);
    if (!do_without_listener_for_exec(machine, policy, features, cause, warnings, error))
        return FALSE;
    if (is_automatic) {
        machine->other_gate = AJ_GATE_PROXY;
        g_ptr_array_add(
            warnings, g_strdup_printf("there is no seccomp listener here, so %sgate = proxy: only "
                                      "programs that honour HTTPS_PROXY have a network",
                                      machine->attach_program != NULL ? "if eBPF fails, " : ""));
    }
    return TRUE;
}

gboolean aj_machine_probe(AjMachine *machine, const AjPolicy *policy, AjFeatures features,
                          AjListenerProbe listener_is_taken, GPtrArray *warnings, GError **error)
{
    AjControllers needed = aj_limits_controllers_needed(policy);
    g_autoptr(GError) no_bpf = NULL;

    if ((features & AJ_HAS_OWN_NETWORK) &&
        (wants_gate(policy, AJ_GATE_BPF) || wants_gate(policy, AJ_GATE_AUTO)))
        machine->attach_program = aj_privilege_find_helper(&no_bpf);

    if (needed != 0 || machine->attach_program != NULL)
        machine->site = aj_cgroup_choose_site(needed);
    if (machine->attach_program == NULL && (machine->site.controllers & needed) == 0)
        machine->site = (AjCgroupSite){ AJ_CGROUP_NOWHERE, 0 };
    if (machine->attach_program != NULL && machine->site.place == AJ_CGROUP_NOWHERE) {
        aj_fail(&no_bpf, "no cgroup is delegated to you here; " AJ_CGROUP_CURE);
        g_clear_pointer(&machine->attach_program, g_free);
    }

    return (no_bpf == NULL || aj_machine_allow_fallback(policy, no_bpf, error)) &&
           assign_listener(machine, policy, features, listener_is_taken, warnings, error) &&
           aj_limits_choose(policy, machine->site.controllers, features, &machine->limits, error);
}
