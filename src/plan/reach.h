/* What a plan lets the jail do to the host's own files, as a table that can outlive the plan. */
#pragma once

#include "plan/plan.h"

typedef struct {
    gboolean can_read;
    gboolean can_write;
    const AjRule *rule; /* may be NULL */
    const char *note;   /* may be NULL */
} AjReach;

/* Real path → AjReach, which holds for all beneath that has no entry of its own. "/" has one. */
GHashTable *aj_reach_table_new(const AjPlan *plan);
