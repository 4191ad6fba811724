/* Takes a checkpoint. It follows no link, and reads only the files that have changed. */
#pragma once

#include "checkpoint/checkpoint.h"

typedef struct {
    /* Borrowed. `id`, `time`, and `top` and what follows are ignored. Roots may be missing. */
    AjCheckpoint about;
    /* The names of directories that are left out if git ignores them. May be NULL. */
    const char *const *rebuilt_names;
    /* Nothing is left out that this one holds. May be NULL. */
    const AjCheckpoint *also_cover;
    /* Stores nothing if there is nothing new, and returns the checkpoint that has it all. */
    gboolean only_if_changed;
    /* Returns the tree without adding it to the list, for a comparison. */
    gboolean is_temporary;
    /* Called now and then. May be NULL. */
    void (*progress)(guint files, gint64 bytes, gpointer data);
    gpointer data;
} AjTakeRequest;

/* On return the checkpoint survives a kill. */
AjCheckpoint *aj_checkpoint_take(AjCheckpointStore *store, const AjTakeRequest *request,
                                 GError **error);

/* Waits for the disk, so that all checkpoints so far survive a power cut too. */
gboolean aj_checkpoint_store_flush(AjCheckpointStore *store, GError **error);

/*
 * Takes one of the project as it is now, with the roots and settings of `model`, and leaves out
 * nothing that `model` holds. `undo` and `diff` use it, since they have no plan.
 */
AjCheckpoint *aj_checkpoint_take_like(AjCheckpointStore *store, const AjCheckpoint *model,
                                      AjCheckpointKind kind, gboolean is_temporary, GError **error);
