/* Finds what a run has destroyed that git cannot bring back. Ordinary work is not reported. */
#pragma once

#include "checkpoint/checkpoint.h"

/*
 * Returns a list for the summary, such as "notes.txt, the changes to main.c, a stash", which is
 * empty if nothing was destroyed. `end` must have just been taken.
 */
char *aj_destroyed_describe(AjCheckpointStore *store, const AjCheckpoint *start,
                            const AjCheckpoint *end, GError **error);
