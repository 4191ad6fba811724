/* What a jail's back end provides. Code outside jail/ tests these, and never a back end's name. */
#pragma once

typedef enum {
    AJ_HAS_MOUNTS = 1 << 0, /* masks, overlays, the home at its real path */
    AJ_HAS_OWN_NETWORK = 1 << 1,
    AJ_HAS_OWN_PIDS = 1 << 2,
    AJ_HAS_VISIBLE_CALLS = 1 << 3, /* the supervisor can intercept the jail's system calls */
    AJ_HAS_OWN_IDS = 1 << 4,       /* a user namespace, with one user and one group */
} AjFeatures;
