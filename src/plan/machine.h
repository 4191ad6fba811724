/* What this machine can put around a jail: a cgroup, the means for each limit, the eBPF gate. */
#pragma once

#include "host/cgroup.h"
#include "net/gate/gate.h"
#include "plan/limits.h"
#include "plan/plan.h"

typedef struct {
    const AjPolicy *policy;
    AjFeatures features;
    AjLimits limits;
    AjCgroupSite site;
    char *attach_program; /* set where the eBPF gate is to be tried */
    int other_gate;       /* AJ_GATE_SECCOMP or AJ_GATE_PROXY */
    gboolean guards_commands;

    AjCgroup *cgroup;        /* may be NULL */
    GError *fallback_reason; /* why something that was expected is done another way; may be NULL */
} AjMachine;

/* Works out what a run would get, and changes nothing. It fails on what cannot be had, and adds to
 * the plan's warnings what will be missing. */
gboolean aj_machine_probe(AjMachine *machine, const AjPlan *plan, GError **error);

/* After that: makes the cgroup, and settles the means. */
gboolean aj_machine_build(AjMachine *machine, const char *run, GError **error);

/* `socket` is in the jail's network namespace. *gate stays NULL where seccomp is to serve. */
gboolean aj_machine_attach_gate(AjMachine *machine, int socket, AjGate **gate, GError **error);

/* Last: sets the cgroup's limits, and moves the jail's first process in. */
gboolean aj_machine_admit(const AjMachine *machine, pid_t init, GError **error);

void aj_machine_clear(AjMachine *machine);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjMachine, aj_machine_clear)

/* From here on the kernel slows a jail, and tells us, so that we can choose whom to kill. */
static inline gint64 aj_machine_high_memory(gint64 limit)
{
    return limit - limit / 32;
}
