/* The kinds of jail. Code outside this folder tests their features, and never names one. */
#pragma once

#include "jail/walls.h"

struct AjBackend {
    AjFeatures features;
    /* Refuses a plan that it cannot enforce, and adds to `warnings` (char *). May be NULL. */
    gboolean (*check)(const AjPlan *plan, GPtrArray *warnings, GError **error);
    /* The CLONE_NEW* flags of the jail's first process. May be NULL. */
    int (*choose_namespaces)(const AjPlan *plan);
    /* Runs in that process, which is half confined after a failure, and must then exit. */
    gboolean (*build_walls)(AjWalls *walls, GError **error);
    /* Takes a command's environment, and returns it as this jail needs it. May be NULL. */
    GStrv (*adapt_environment)(const AjLaunch *launch, GStrv environment);
    /* Makes every process of the jail end, init last. Does not wait. */
    void (*kill)(const AjJail *jail);
};

extern const AjBackend aj_backend_namespaces;
extern const AjBackend aj_backend_landlock_only;

/* With `namespaces = optional`, this tries them in a child process. */
const AjBackend *aj_backend_choose(const AjPolicy *policy);
