/* What agentjail-attach demands of its caller's descriptors. Each gives NULL, or the objection. */
#pragma once

#include <linux/bpf.h>

/* An empty cgroup that the caller owns. */
const char *aj_check_cgroup(int cgroup);

/* A socket in a network namespace that belongs to a user namespace which the caller made. */
const char *aj_check_socket(int socket, __u64 *namespace_cookie);

/* A program of ours must add to those that the machine's owner has put above, and replace none. */
const char *aj_check_nothing_displaced(int cgroup, enum bpf_attach_type type);
