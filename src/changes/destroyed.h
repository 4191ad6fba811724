/* Finds what a run has destroyed that git cannot bring back. Ordinary work is not reported. */
#pragma once

#include "checkpoint/checkpoint.h"

/* Each is NULL, or a list for the summary, such as "notes.txt, the branch idea, a stash". */
typedef struct {
    char *saved;
    char *unsaved; /* ignored files that were too large for the checkpoint */
} AjDestroyed;

void aj_destroyed_clear(AjDestroyed *destroyed);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjDestroyed, aj_destroyed_clear)

/* `end` must have just been taken. */
gboolean aj_destroyed_find(AjCheckpointStore *store, const AjCheckpoint *start,
                           const AjCheckpoint *end, AjDestroyed *destroyed, GError **error);
