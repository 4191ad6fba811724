/* Chooses the processes to kill when a jail exceeds a limit. It reads and changes nothing. */
#pragma once

#include "host/processes.h"

/*
 * Returns the AjProcess to kill in order to free more than `excess` bytes. `processes` is sorted
 * largest first. The agent is spared unless it holds nine tenths of the jail's memory.
 */
GPtrArray *aj_victims_for_memory(const GArray *processes, pid_t command, gint64 excess);

/* Whether to kill a process of a jail that has more than `limit` tasks. */
gboolean aj_victim_for_tasks(const AjProcess *process, pid_t command, gint64 limit);
