/* Scratch on disk: scratch/ID in the cache directory, locked for as long as its run lives. */
#pragma once

#include "store/store.h"

typedef struct {
    char *path; /* a real path */
    int lock;
    int run_pipe; /* when this pipe closes, even by a kill, the janitor removes the scratch */
    GPid janitor; /* a forked child that waits for the pipe to close */
} AjScratch;

AjScratch *aj_scratch_new(const AjStore *store, const char *run_id, GError **error);

/* Removes the scratch, and waits until it is gone. */
void aj_scratch_free(AjScratch *scratch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjScratch, aj_scratch_free)

/* Removes the scratch of runs whose janitor died too, as in a power cut. */
void aj_scratch_sweep(const AjStore *store);
