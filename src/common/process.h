#pragma once

#include <glib.h>
#include <sys/resource.h>

/* Lifts the soft limit on descriptors to the hard one. `previous` may be NULL. */
void aj_process_raise_descriptor_limit(struct rlimit *previous);

/* Returns the path of the running program. */
char *aj_process_executable(GError **error);

/* Returns a helper's path: in the installation, or beside this program in a build tree. */
char *aj_process_find_helper(const char *name, GError **error);

/* Returns a signalfd that is readable while a SIGHUP, SIGINT, SIGQUIT or SIGTERM is pending. */
int aj_process_open_interruptions(void);

/* After a run: discards pending signals, which were meant for the command, and unblocks all. */
void aj_process_release_signals(void);

/*
 * fork(2). The child is in a session of its own, so that no key or hang-up reaches it. Its standard
 * streams are /dev/null, and it has no other descriptors but `keep`.
 */
pid_t aj_process_fork_detached(const int *keep, gsize count);

/* Whether a signal has stopped the process. */
gboolean aj_process_is_stopped(pid_t pid);

/* FALSE for a process that is stopped, or has ended. */
gboolean aj_process_is_awake(pid_t pid);
