/* agentjail-attach's checks of its caller's descriptors. Each returns NULL, or what is wrong. */
#pragma once

#include <linux/bpf.h>

/* An empty cgroup that the caller owns. */
const char *aj_check_cgroup(int cgroup);

/* A socket in a network namespace that belongs to a user namespace which the caller made. */
const char *aj_check_socket(int socket, __u64 *namespace_cookie);

/* Attaching our program must not override one that is attached to an ancestor cgroup. */
const char *aj_check_nothing_displaced(int cgroup, enum bpf_attach_type type);
