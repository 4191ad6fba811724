/* Counting and weighing the processes in a /proc, which is given as a descriptor. */
#pragma once

#include <glib.h>

typedef struct {
    pid_t pid;
    pid_t parent;
    gboolean is_init; /* of a PID namespace */
    gint64 tasks;
    /* In bytes, without what files back. Until it is weighed, shared pages count in full. */
    gint64 memory;
    gint64 shared_memory; /* the part of that in tmpfs, memfd and the like */
    gint64 resident;      /* all that it maps and is in memory, files too */
    char name[16];
} AjProcess;

/* AjProcess, the largest first. */
GArray *aj_processes_list(int proc);

/* Divides shared pages among those who share them, which is slow, and sorts again. */
void aj_processes_read_pss(int proc, GArray *processes);

/* The sums of `tasks`, `memory` and `shared_memory`. */
AjProcess aj_processes_total(const GArray *processes);

/* Of all the machine's processes, those in the jail of this supervisor, without its init. */
GArray *aj_processes_of_jail(const GArray *all, pid_t supervisor);

/* The CPU time of these and of the children that they have reaped. */
gint64 aj_processes_cpu_milliseconds(int proc, const GArray *processes);
