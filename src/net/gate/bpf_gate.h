/* The gate that decides in the kernel, from maps that it keeps in step with the supervisor. */
#pragma once

#include "net/gate/gate.h"
#include "policy/policy.h"

/* `cgroup` is empty, and `socket` is in the jail's network namespace. */
AjGate *aj_bpf_gate_new(const AjPolicy *policy, const char *helper, int cgroup, int socket,
                        GError **error);
