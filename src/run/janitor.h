/* A fork of the supervisor that outlives it, and finishes the run if the supervisor is killed. */
#pragma once

#include "run/run.h"

typedef struct AjJanitor AjJanitor;

/*
 * Call it before the command starts. `start_id` names the run's first checkpoint, or is NULL. If no
 * janitor can be forked, or it is killed too, the project's next run does what it can of that work.
 */
AjJanitor *aj_janitor_new(const AjRun *run, const char *start_id);

/* Ends the janitor, since the supervisor has finished the run itself. */
void aj_janitor_free(AjJanitor *janitor);
