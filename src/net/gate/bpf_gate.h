/* The gate that decides in the kernel, from eBPF maps that the supervisor keeps up to date. */
#pragma once

#include "net/gate/gate.h"
#include "plan/run_context.h"

/* `cgroup` is empty, and `socket` is a routing socket of the jail's network namespace. */
AjGate *aj_bpf_gate_new(const AjRunContext *run, const char *helper, int cgroup, int socket,
                        GError **error);
