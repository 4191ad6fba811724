/* The kinds of jail. Code outside this folder tests their features, and never names one. */
#pragma once

#include "jail/launch.h"

struct AjBackend {
    AjFeatures features;
    /* Refuses a plan that it cannot enforce, and adds to `warnings` (char *). May be NULL. */
    gboolean (*check)(const AjPlan *plan, GPtrArray *warnings, GError **error);
};

extern const AjBackend aj_backend_namespaces;
extern const AjBackend aj_backend_landlock_only;

/* With `namespaces = optional`, this tries them in a child process. */
const AjBackend *aj_backend_choose(const AjPolicy *policy);
