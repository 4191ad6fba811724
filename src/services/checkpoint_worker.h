/* The process that takes a run's checkpoints. It is a fork of the supervisor. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "plan/run_context.h"

/* The kinds of frames. Each AJ_WORKER_TAKE gets one AJ_WORKER_TAKEN or AJ_WORKER_FAILED. */
enum {
    /* The id is an AjCheckpointKind. The body is a command, and then each path after a NUL. */
    AJ_WORKER_TAKE = 16,
    AJ_WORKER_TAKEN,    /* the checkpoint's id */
    AJ_WORKER_FAILED,   /* the cause and the cure */
    AJ_WORKER_PROGRESS, /* how far the first or the last checkpoint has come */
    AJ_WORKER_WARNING,  /* a line for the summary */
};

/* Whether checkpoints are on, and the jail can change the project directly. */
gboolean aj_run_has_checkpoints(const AjRunContext *run);

/* Returns the worker's socket. `start_id` names the run's first checkpoint, or is NULL. */
int aj_checkpoint_worker_start(const AjRunContext *run, const char *start_id, GPid *pid,
                               GError **error);
