/* Building the jail's root from a plan, and moving into it. */
#pragma once

#include "common/landlock.h"
#include "jail/overlay.h"
#include "plan/plan.h"
#include "plan/run_inputs.h"

/* Real paths on the host. Where one is NULL, that part lives in memory. */
typedef struct {
    const char *kept_home;
    const char *scratch;
    const AjOverlayStorage *overlays; /* one for each that the plan has */
    gint64 memory_size;               /* of all that lives in memory; may be AJ_NO_LIMIT */
} AjStorage;

/* What the supervisor gets of it. */
typedef struct {
    int store; /* the private one, which holds the home */
    int staging;
    int memory;
    int browser_listener;
    int ssh_agent_listener; /* -1 without that service */
} AjRootParts;

/*
 * Needs the jail's namespaces and its capabilities there. Each mount's descriptor also makes its
 * rule in `landlock`.
 */
gboolean aj_root_enter(const AjPlan *plan, const AjRunInputs *inputs, const AjStorage *storage,
                       AjLandlock *landlock, AjRootParts *parts, GError **error);

/* Without namespaces: only the rule, for a grant of the host's where it lies. */
gboolean aj_root_allow_in_place(const AjMount *mount, AjLandlock *landlock, GError **error);
