/* Takes a run's checkpoints. A worker process does the reading, so the main loop never waits. */
#pragma once

#include "decide/decide.h"

typedef struct AjCheckpointer AjCheckpointer;

/*
 * Saves the project before `command` runs, and then calls `done`, perhaps before returning. It does
 * so after a failure too. `paths` are the real paths that the command can destroy, or NULL for all.
 */
void aj_checkpointer_before_command(AjCheckpointer *checkpointer, const char *command,
                                    const GPtrArray *paths, void (*done)(gpointer data),
                                    gpointer data);
