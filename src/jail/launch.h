/* Starting a jail. The other side of `control` speaks init_protocol.h. */
#pragma once

#include <signal.h>
#include <sys/resource.h>

#include "jail/root.h"
#include "plan/limits.h"
#include "plan/run_inputs.h"

/* What the supervisor changed for itself, and the command gets back. */
typedef struct {
    sigset_t signal_mask;
    struct sigaction child_action;
    struct rlimit descriptor_limit;
} AjInheritance;

typedef struct AjBackend AjBackend;

typedef struct {
    const AjBackend *backend;
    const AjPlan *plan;
    const AjRunInputs *inputs;
    const char *run_id;
    pid_t supervisor;
    int landlock_abi;
    AjStorage storage;
    const AjLimits *limits;
    gboolean tries_bpf_gate;
    int gate; /* AJ_GATE_SECCOMP or AJ_GATE_PROXY, until the eBPF gate is in place */
    gboolean guards_commands;
    gboolean learns;
    gboolean is_terminal[3]; /* for each standard stream */
    AjInheritance inheritance;
} AjLaunch;

typedef struct {
    pid_t pid;
    int control;
    pid_t command; /* as numbered in the jail's /proc; 0 until it has started */
    gboolean is_bare;
} AjJail;

gboolean aj_jail_launch(AjLaunch *launch, AjJail *jail, GError **error);

/* Has it end at once. */
void aj_jail_abort(const AjJail *jail);

/* Ends the jail if it still runs. On return none of its processes is left. */
void aj_jail_destroy(AjJail *jail);
