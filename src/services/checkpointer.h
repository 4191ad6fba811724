/* Takes a run's checkpoints. A worker process does the reading, so the main loop never waits. */
#pragma once

#include "decide/decide.h"

typedef struct AjCheckpointer AjCheckpointer;

/* Starts the worker on the first checkpoint. Call it only if aj_run_has_checkpoints(). */
AjCheckpointer *aj_checkpointer_new(AjDecider *decider);
void aj_checkpointer_free(AjCheckpointer *checkpointer);

/* Waits for the first checkpoint. If there is none, the run goes on only if the user says so. */
gboolean aj_checkpointer_await_start(AjCheckpointer *checkpointer, GError **error);

/* The id of the first checkpoint, or NULL. */
const char *aj_checkpointer_start_id(const AjCheckpointer *checkpointer);

/*
 * Saves the project before `command` runs, and then calls `done`, perhaps before returning. It does
 * so after a failure too. `paths` are the real paths that the command can destroy, or NULL for all.
 */
void aj_checkpointer_before_command(AjCheckpointer *checkpointer, const char *command,
                                    const GPtrArray *paths, void (*done)(gpointer data),
                                    gpointer data);

/* Once the jail is gone: takes the last checkpoint, and tells the summary what was destroyed. */
void aj_checkpointer_finish(AjCheckpointer *checkpointer);
