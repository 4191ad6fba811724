/* The jail's access to host files under a plan, as a table for `agentjail why`. */
#pragma once

#include "plan/plan.h"

typedef struct {
    gboolean can_read;
    gboolean can_write;
    const AjRule *rule; /* may be NULL */
    const char *note;   /* may be NULL */
} AjReach;

/* Real path → AjReach. An entry also covers the paths beneath it. "/" always has an entry. */
GHashTable *aj_reach_table_new(const AjPlan *plan);
