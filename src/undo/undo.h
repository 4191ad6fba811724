/* Puts a project back as it was at a checkpoint. */
#pragma once

#include "changes/apply.h"
#include "undo/rollback.h"

typedef struct {
    AjCheckpointStore *store;
    const char *project;
    const char *checkpoint; /* the start of an id, or NULL for the start of the latest run */
    const GPtrArray *paths; /* real; none means all */
    gboolean force;
    const GPtrArray *live_runs;
    /* Path → "ro" or "rw", in the running jails of this project and of the others. */
    GHashTable *mounts;
    GHashTable *others_mounts;
    /* Returns the patterns of the files that were watched in a run. */
    GPtrArray *(*find_watched)(const char *run, gpointer data, GError **error);
    gpointer data;
} AjUndoRequest;

typedef struct {
    const AjCheckpoint *target;
    const AjCheckpoint *way_back; /* NULL if there was nothing to do */
    AjApply apply;                /* what was done; `changes` belongs to `rollback` */
    AjRollback *rollback;         /* has the notes for the user */

    GPtrArray *checkpoints;
    char *directory;
    int lock;
} AjUndo;

/* After a failure or a kill, calling it again finishes the work. */
AjUndo *aj_undo(const AjUndoRequest *request, GError **error);
void aj_undo_free(AjUndo *undo);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjUndo, aj_undo_free)
