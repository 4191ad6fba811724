/* The probes of `doctor` that need a cgroup. */
#pragma once

#include <glib.h>

/* Attaches the eBPF gate to a temporary process, and checks that it refuses a connection. */
gboolean aj_probe_bpf_gate(GError **error);

/* Describes the method that would enforce each limit. */
char *aj_probe_limits(GError **error);
