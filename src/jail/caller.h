/* Inspects a jailed thread that waits in a system call. Failure is reported through errno. */
#pragma once

#include <glib.h>
#include <sys/types.h>

enum {
    AJ_PROGRAM_NAME_SIZE = 160,
};

/* Whether this machine lets a process read its descendants' memory and descriptors. */
gboolean aj_caller_check(GError **error);

gboolean aj_caller_read(pid_t thread, guint64 address, void *buffer, gsize length);

/* A longer string is cut at about PATH_MAX bytes. */
char *aj_caller_read_string(pid_t thread, guint64 address);

/* Returns a pidfd of the thread or, before Linux 6.9, of its process. */
int aj_caller_open(pid_t thread);

/* Duplicates the thread's descriptor into this process. */
int aj_caller_take_fd(pid_t thread, int fd);

/* 0 if the thread is gone. */
pid_t aj_caller_parent(pid_t thread);

/* The base name of argv[0], escaped and cut to fit. The program can set it to anything. */
void aj_caller_name(pid_t thread, char *name, gsize size);

/* Like aj_caller_name(), for a thread that has not waited for us. Falls back on `thread_name`. */
void aj_caller_name_afterwards(pid_t process, pid_t thread, const char *thread_name, char *name,
                               gsize size);
