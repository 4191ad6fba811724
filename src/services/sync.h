/* Keeps each `sync` file the same on the host and in the jail's private store. */
#pragma once

#include "decide/summary.h"
#include "plan/plan.h"

typedef struct AjSync AjSync;

/* Takes `store`. Brings the two sides together now, and whenever one of them changes. */
AjSync *aj_sync_new(const AjPlan *plan, int store, AjSummary *summary);

/* Does so once more. */
void aj_sync_free(AjSync *sync);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjSync, aj_sync_free)
