#pragma once

#include <glib.h>
#include <sys/resource.h>

/* Lifts the soft limit on descriptors to the hard one. `previous` may be NULL. */
void aj_process_raise_descriptor_limit(struct rlimit *previous);

/* This program's own file. */
char *aj_process_executable(GError **error);

/* A helper program: beside this one in a build tree, else where it was installed with it. */
char *aj_process_find_helper(const char *name, GError **error);

/* Readable while a blocked SIGHUP, SIGINT, SIGQUIT or SIGTERM is pending: a way out of a wait. */
int aj_process_open_interruptions(void);

/* After a run: drops the signals that came for the command, and lets new ones end us. */
void aj_process_release_signals(void);
