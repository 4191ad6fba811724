#include "limits/victim.h"

/* Starts at the command, and descends through each small wrapper that has just one child. */
static const AjProcess *find_agent(pid_t command, const GArray *processes, gint64 total)
{
    const AjProcess *agent = NULL;

    for (guint depth = 0; depth < processes->len && (agent == NULL || agent->memory < total / 10);
         depth++) {
        const AjProcess *child = NULL;
        guint children = 0;

        for (guint i = 0; i < processes->len; i++) {
            const AjProcess *process = &g_array_index(processes, AjProcess, i);

            if (agent == NULL ? process->pid == command : process->parent == agent->pid) {
                child = process;
                children++;
            }
        }
        if (children != 1)
            break;
        agent = child;
    }
    return agent;
}

GPtrArray *aj_victims_for_memory(const GArray *processes, pid_t command, gint64 excess)
{
    gint64 total = aj_processes_total(processes).memory;
    const AjProcess *agent = find_agent(command, processes, total);
    GPtrArray *victims = g_ptr_array_new();

    for (guint i = 0; i < processes->len && excess >= 0; i++) {
        AjProcess *process = &g_array_index(processes, AjProcess, i);

        if (process == agent && agent->memory < total / 10 * 9)
            continue;
        g_ptr_array_add(victims, process);
        excess -= process->memory;
    }
    return victims;
}

/* All but the command are killed, since a fork bomb would at once replace a few. */
gboolean aj_victim_for_tasks(const AjProcess *process, pid_t command, gint64 limit)
{
    return process->pid != command || process->tasks > limit;
}
