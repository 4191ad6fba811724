/* Compiled seccomp programs. */
#pragma once

#include <glib.h>
#include <linux/filter.h>

/* Compiled at build time, which saves milliseconds at every start. See src/generate. */
extern const struct sock_fprog aj_filter_allowlist;
extern const struct sock_fprog aj_filter_guards;
extern const struct sock_fprog aj_filter_gated_guards;
extern const struct sock_fprog aj_filter_exec_guards;
extern const struct sock_fprog aj_filter_gated_exec_guards;
extern const struct sock_fprog aj_filter_fixed_affinity;
extern const struct sock_fprog aj_filter_landlock_only;
extern const struct sock_fprog aj_filter_no_unix_sockets;
extern const struct sock_fprog aj_filter_broker;
extern const struct sock_fprog aj_filter_keeper;
extern const struct sock_fprog aj_filter_diff;
extern const struct sock_fprog aj_filter_parse;

/* Needs no_new_privs. With `listener`, also returns the descriptor for its notifications. */
gboolean aj_filter_load(const struct sock_fprog *program, int *listener, GError **error);
