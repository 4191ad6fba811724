/* Looking into a thread of the jail that waits in a system call. Failure is told through errno. */
#pragma once

#include <glib.h>
#include <sys/types.h>

enum {
    AJ_PROGRAM_NAME_SIZE = 160,
};

/* Whether this machine lets a process look into its descendants at all. */
gboolean aj_caller_check(GError **error);

gboolean aj_caller_read(pid_t thread, guint64 address, void *buffer, gsize length);

/* Cut at PATH_MAX. */
char *aj_caller_read_string(pid_t thread, guint64 address);

/* A descriptor of ours for the same open file. */
int aj_caller_take_fd(pid_t thread, int fd);

/* The name that the program was started under, escaped and cut to fit. It can lie. */
void aj_caller_name(pid_t thread, char *name, gsize size);

/* The same for a thread that did not wait for us. Failing that, it is the thread's own name. */
void aj_caller_name_afterwards(pid_t process, pid_t thread, const char *thread_name, char *name,
                               gsize size);
