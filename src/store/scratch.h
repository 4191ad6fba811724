/* Scratch on disk: scratch/ID in the cache directory, locked for as long as its run lives. */
#pragma once

#include "store/store.h"

typedef struct {
    char *path; /* a real path */
    int lock;
} AjScratch;

AjScratch *aj_scratch_new(const AjStore *store, const char *run_id, GError **error);

/* Removes the scratch. */
void aj_scratch_free(AjScratch *scratch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjScratch, aj_scratch_free)

/* Removes the scratch of runs whose janitor died too, as in a power cut. */
void aj_scratch_sweep(const AjStore *store);
