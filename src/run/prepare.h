/* What a run needs before its jail starts: the launch settings, the storage and the cgroup. */
#pragma once

#include "guard/git_copies.h"
#include "run/run.h"
#include "store/scratch.h"

/* Owns what the launch points to. */
typedef struct {
    char *kept_home;
    char *caches;
    AjGitCopiesDirectory git_copies;
    AjScratch *scratch;
    AjOverlayStorage *overlays;
} AjPrepared;

/* Begins run->launch, and raises the limit on descriptors. Call it before opening any. */
void aj_prepare_process(AjRun *run);

/* Completes run->launch. Clear `prepared` after a failure too. */
gboolean aj_prepare_launch(AjRun *run, AjPrepared *prepared, GError **error);

/* Records in the store which paths this jail can write. */
gboolean aj_prepare_record_places(const AjRun *run, GError **error);

/* The part of that which a later plan needs too, before it is in force. */
gboolean aj_prepare_record_mounts(const AjRun *run, GError **error);

/* Call it once the jail has ended: it removes the scratch directory. */
void aj_prepared_clear(AjPrepared *prepared);
