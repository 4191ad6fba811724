/* Guards the project while the jail runs: masks, git's settings, quarantine and watched files. */
#pragma once

#include "decide/audit.h"
#include "decide/summary.h"
#include "jail/launch.h"
#include "store/reviews.h"

typedef struct {
    const AjPlan *plan;
    const AjStore *store;
    const char *run;
    const AjJail *jail;
    const int *handles;
    AjAudit *audit;
    AjSummary *summary;
    AjReview *review; /* may be NULL */
} AjProtectionSetup;

typedef struct AjProtection AjProtection;

/* Takes stock, which can go on while the walls are built. */
AjProtection *aj_protection_new(const AjProtectionSetup *setup);
void aj_protection_free(AjProtection *protection);

/* Once they stand, and right before the command starts. */
gboolean aj_protection_begin(AjProtection *protection, GError **error);

/* Before a suspended jail goes on: the user may have replaced a file meanwhile. */
void aj_protection_catch_up(gpointer protection);

/* Once the jail is gone. It fails where it was the guard that killed it. */
gboolean aj_protection_finish(AjProtection *protection, GError **error);
