/* How this machine will enforce a policy: the cgroup, the method for each limit, and the gate. */
#pragma once

#include "host/cgroup.h"
#include "plan/limits.h"

#define AJ_CGROUP_CURE "run agentjail in a systemd login session, or use gate = auto"

typedef struct {
    int landlock_abi;
    AjLimits limits;
    AjCgroupSite site;
    char *attach_program;      /* the path of agentjail-attach if the eBPF gate is to be tried */
    int other_gate;            /* the gate without eBPF: AJ_GATE_SECCOMP or AJ_GATE_PROXY */
    gboolean has_listener;     /* no filter around agentjail holds the seccomp listener */
    gboolean listens_for_exec; /* commands go to the seccomp listener, and none is covered */

    /* From aj_stand_ins_choose(). */
    gboolean has_command_hook; /* there are command rules, or commands to take checkpoints before */
    GPtrArray *covered;        /* the real paths of the programs that get a stand-in */
    gboolean wants_every_exec;
    const AjRule *uncovered_rule; /* a rule of the user's that stand-ins cannot enforce */
} AjMachine;

/* Whether a filter around agentjail holds the only seccomp listener. If so, sets `cause`. */
typedef gboolean (*AjListenerProbe)(GError **cause);

/*
 * Completes a `machine` that has its Landlock ABI and its stand-ins, and changes nothing else.
 * Fails if the policy demands what the machine lacks, and warns of fallbacks.
 */
gboolean aj_machine_probe(AjMachine *machine, const AjPolicy *policy, AjFeatures features,
                          AjListenerProbe listener_is_taken, GPtrArray *warnings, GError **error);

/* Called when `cause` rules out the eBPF gate. Fails if the policy says gate = bpf. */
gboolean aj_machine_allow_fallback(const AjPolicy *policy, const GError *cause, GError **error);

/* memory.high: above it the kernel throttles the jail and reports it, so we can pick the victim. */
static inline gint64 aj_machine_high_memory(gint64 limit)
{
    return limit - limit / 32;
}
