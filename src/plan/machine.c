#include "plan/machine.h"

#include <stdint.h>

#include "cli/probes.h"
#include "common/error.h"
#include "host/privilege.h"
#include "net/gate/bpf_gate.h"

enum {
    CPU_PERIOD_US = 100000,
};

#define CGROUP_CURE "run agentjail in a systemd login session, or use gate = auto"

static gboolean wants_gate(const AjPolicy *policy, gint64 which)
{
    return aj_policy_number(policy, AJ_SETTING_NETWORK) == AJ_NETWORK_ALLOWLIST &&
           aj_policy_number(policy, AJ_SETTING_GATE) == which;
}

/* Takes `cause`. It is the end of the run only where the user has named that gate. */
static gboolean give_up_on_bpf(AjMachine *machine, GError *cause, GError **error)
{
    g_clear_pointer(&machine->attach_program, g_free);
    if (wants_gate(machine->policy, AJ_GATE_BPF)) {
        g_propagate_prefixed_error(error, cause, "gate = bpf cannot be had: ");
        return FALSE;
    }
    g_clear_error(&machine->fallback_reason);
    machine->fallback_reason = cause;
    return TRUE;
}

static gboolean refuse_without_listener(const AjRule *rule, const GError *cause, GError **error)
{
    g_autofree char *origin = aj_origin_format(&rule->origin);

    return aj_fail(error, "%s: this needs a seccomp listener: %s; or leave the rule out", origin,
                   cause->message);
}

/* The seccomp gate and the command rules need the one listener that a process can have. */
static gboolean settle_listener(AjMachine *machine, GPtrArray *warnings, GError **error)
{
    const AjPolicy *policy = machine->policy;
    const GPtrArray *commands = policy->rules[AJ_SECTION_COMMANDS];
    gboolean is_automatic = wants_gate(policy, AJ_GATE_AUTO);
    g_autoptr(GError) cause = NULL;

    /* Without namespaces it is the listener that lets a connection reach the proxy. */
    gboolean proxy_needs_listener =
        !(machine->features & AJ_HAS_OWN_NETWORK) &&
        aj_policy_number(policy, AJ_SETTING_NETWORK) == AJ_NETWORK_ALLOWLIST;

    if (proxy_needs_listener && aj_probe_listener_is_taken(&cause))
        return aj_fail(
            error,
            "without namespaces, the allowlist needs a seccomp listener: %s, or use --net none",
            cause->message);

    machine->other_gate =
        proxy_needs_listener || wants_gate(policy, AJ_GATE_PROXY) ? AJ_GATE_PROXY : AJ_GATE_SECCOMP;
    machine->guards_commands = commands->len > 0;
    if ((commands->len == 0 && !is_automatic && !wants_gate(policy, AJ_GATE_SECCOMP)) ||
        !aj_probe_listener_is_taken(&cause))
        return TRUE;

    if (wants_gate(policy, AJ_GATE_SECCOMP))
        return refuse_without_listener(aj_policy_setting(policy, AJ_SETTING_GATE), cause, error);
    for (guint i = 0; i < commands->len; i++) {
        const AjRule *rule = commands->pdata[i];

        if (!aj_rule_is_built_in(rule) && rule->verdict != AJ_VERDICT_ALLOW)
            return refuse_without_listener(rule, cause, error);
    }

    machine->guards_commands = FALSE;
    if (commands->len > 0)
        g_ptr_array_add(warnings, g_strdup("command rules are not in force, since there is no "
                                           "seccomp listener here: nothing asks before a push"));
    if (is_automatic) {
        machine->other_gate = AJ_GATE_PROXY;
        g_ptr_array_add(
            warnings, g_strdup_printf("there is no seccomp listener here, so %sgate = proxy: only "
                                      "programs that honour HTTPS_PROXY have a network",
                                      machine->attach_program != NULL ? "if eBPF fails, " : ""));
    }
    return TRUE;
}

gboolean aj_machine_probe(AjMachine *machine, const AjPlan *plan, GError **error)
{
    const AjPolicy *policy = plan->policy;
    AjControllers needed = aj_limits_controllers_needed(policy);
    GError *cause = NULL;

    *machine = (AjMachine){ .policy = policy, .features = plan->features };
    if ((plan->features & AJ_HAS_OWN_NETWORK) &&
        (wants_gate(policy, AJ_GATE_BPF) || wants_gate(policy, AJ_GATE_AUTO)))
        machine->attach_program = aj_privilege_find_helper(&cause);

    if (needed != 0 || machine->attach_program != NULL)
        machine->site = aj_cgroup_survey(needed);
    if (machine->attach_program == NULL && (machine->site.controllers & needed) == 0)
        machine->site = (AjCgroupSite){ AJ_CGROUP_NOWHERE, 0 };
    if (machine->attach_program != NULL && machine->site.place == AJ_CGROUP_NOWHERE)
        aj_fail(&cause, "no cgroup is delegated to you here; " CGROUP_CURE);

    return (cause == NULL || give_up_on_bpf(machine, cause, error)) &&
           settle_listener(machine, plan->files->warnings, error) &&
           aj_limits_choose(policy, machine->site.controllers, machine->features, &machine->limits,
                            error);
}

gboolean aj_machine_build(AjMachine *machine, const char *run, GError **error)
{
    GError *cause = NULL;

    if (machine->site.place == AJ_CGROUP_NOWHERE)
        return TRUE;

    machine->cgroup = aj_cgroup_new(machine->site, run, &cause);
    aj_error_add_cure(&cause, CGROUP_CURE);
    return (cause == NULL || give_up_on_bpf(machine, cause, error)) &&
           aj_limits_choose(machine->policy,
                            machine->cgroup == NULL ? 0 : machine->cgroup->controllers,
                            machine->features, &machine->limits, error);
}

gboolean aj_machine_attach_gate(AjMachine *machine, int socket, AjGate **gate, GError **error)
{
    GError *cause = NULL;

    *gate = aj_bpf_gate_new(machine->policy, machine->attach_program, machine->cgroup->fd, socket,
                            &cause);
    aj_error_add_cure(&cause, "use gate = auto, which falls back on seccomp");
    return *gate != NULL ||
           (give_up_on_bpf(machine, cause, error) && aj_cgroup_renew(machine->cgroup, error));
}

static gboolean set_memory(const AjCgroup *cgroup, gint64 bytes, GError **error)
{
    g_autoptr(GError) failure = NULL;

    /* Else a hog would go on into swap. The file is missing where the kernel has none. */
    if (!aj_cgroup_write(cgroup, "memory.swap.max", &failure, "0") && failure->code != ENOENT) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return FALSE;
    }
    return aj_cgroup_write(cgroup, "memory.max", error, "%jd", (intmax_t)bytes) &&
           aj_cgroup_write(cgroup, "memory.high", error, "%jd",
                           (intmax_t)aj_machine_high_memory(bytes));
}

gboolean aj_machine_admit(const AjMachine *machine, pid_t init, GError **error)
{
    const AjCgroup *cgroup = machine->cgroup;
    const AjLimit *memory = &machine->limits.of[AJ_LIMIT_MEMORY];
    const AjLimit *cpus = &machine->limits.of[AJ_LIMIT_CPUS];
    const AjLimit *tasks = &machine->limits.of[AJ_LIMIT_TASKS];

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

void aj_machine_clear(AjMachine *machine)
{
    g_clear_pointer(&machine->attach_program, g_free);
    g_clear_pointer(&machine->cgroup, aj_cgroup_free);
    g_clear_error(&machine->fallback_reason);
}
