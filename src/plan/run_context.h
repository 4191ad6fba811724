/* What the parts of a running supervisor share. */
#pragma once

#include "plan/plan.h"

typedef struct AjStore AjStore;

/* Modules keep a pointer to this and none to the plan, so that the plan can be replaced. */
typedef struct {
    const char *id;
    const AjPlan *plan;
    const AjStore *store;
    struct AjSecretTable *secrets;
    const char *name;      /* from --name, or NULL */
    const AjRule *revoked; /* set only while the modules follow a revoke */
} AjRunContext;

/* During a change from `old`: the rules whose subjects may be allowed less than before. */
GPtrArray *aj_run_list_restrictions(const AjRunContext *run, const AjPolicy *old,
                                    AjSection section);
