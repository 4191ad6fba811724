/* Lists the processes in a /proc, which is given as a descriptor, and measures their usage. */
#pragma once

#include <glib.h>

typedef struct {
    pid_t pid;
    pid_t parent;
    gboolean is_init; /* of a PID namespace */
    gint64 tasks;
    /* Bytes not backed by files. Shared pages count in full until aj_processes_read_pss(). */
    gint64 memory;
    gint64 shared_memory; /* the part of that in tmpfs, memfd and the like */
    gint64 resident;      /* the whole resident set, files included */
    char name[16];
} AjProcess;

/* Returns an array of AjProcess, the largest first. */
GArray *aj_processes_list(int proc);

/* Splits each shared page among the processes that map it, and sorts again. This is slow. */
void aj_processes_read_pss(int proc, GArray *processes);

/* The sums of `tasks`, `memory` and `shared_memory`. */
AjProcess aj_processes_total(const GArray *processes);

/* Selects the processes in this supervisor's jail, other than init. */
GArray *aj_processes_of_jail(const GArray *all, pid_t supervisor);

/* The CPU time of the processes and of the children that they have reaped. */
gint64 aj_processes_cpu_milliseconds(int proc, const GArray *processes);
