/* What the files of this folder share about an open store. */
#pragma once

#include "checkpoint/pack.h"

struct AjCheckpointStore {
    char *directory;
    AjPack *pack;
    GPtrArray *loaded; /* the pack's AjCheckpoint by number; NULL until one is needed */
    guint64 loaded_epoch;
};

/* Catches up with other processes. It frees what aj_checkpoint_at() has returned. */
gboolean aj_checkpoint_store_refresh(AjCheckpointStore *store, GError **error);

/*
 * Returns a descriptor that holds a lock, or -1. Taking a checkpoint needs LOCK_SH, since it relies
 * on old objects. Removing objects needs LOCK_EX.
 */
int aj_checkpoint_store_lock(AjCheckpointStore *store, int operation, GError **error);

/* `number` is less than `store->loaded->len`. Returns NULL if the record is damaged. */
const AjCheckpoint *aj_checkpoint_at(AjCheckpointStore *store, guint number);

/* Whether its project no longer exists. */
gboolean aj_checkpoint_is_orphan(const AjCheckpoint *checkpoint);

/* Whether none of its objects is known to have been lost. */
gboolean aj_checkpoint_is_trusted(const AjCheckpointStore *store, const AjCheckpoint *checkpoint);

/* Returns a copy of `about` with its id. Unless `is_temporary`, adds it to the pack's batch. */
AjCheckpoint *aj_checkpoint_record(AjPack *pack, const AjCheckpoint *about, gboolean is_temporary,
                                   GError **error);
AjCheckpoint *aj_checkpoint_copy(const AjCheckpoint *checkpoint);
