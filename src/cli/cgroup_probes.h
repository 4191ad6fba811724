/* The trials for `doctor` that need a cgroup. */
#pragma once

#include <glib.h>

/* Attaches the eBPF gate to a throw-away process, and sees it refuse. */
gboolean aj_probe_bpf_gate(GError **error);

/* The means that would hold each limit. */
char *aj_probe_limits(GError **error);
