/* Changes the mounts of a running jail to those of a later plan. */
#pragma once

#include "jail/launch.h"

typedef struct AjLiveMounts AjLiveMounts;

/* Call this once the walls are built, before the command starts. `handles` is by AjHandle. */
AjLiveMounts *aj_live_mounts_new(const AjLaunch *launch, const int *handles);
void aj_live_mounts_free(AjLiveMounts *live);

/* Records a mask that the guard has put up. */
void aj_live_mounts_note(AjLiveMounts *live, const AjMount *mask);

/*
 * Makes the jail's mounts those in `wanted`, which are the plan's and then the guard's. After a
 * failure, call it again with the earlier plan; if that fails too, end the jail.
 */
gboolean aj_live_mounts_follow(AjLiveMounts *live, const AjPlan *plan, const GPtrArray *wanted,
                               GError **error);

/* Whether the mount's path no longer leads to it, after a removal or a rename in the home. */
gboolean aj_live_mounts_is_lost(const AjLiveMounts *live, const AjMount *mount);

/* Puts such a mount back, with all inside it. After a failure the jail can go on without it. */
gboolean aj_live_mounts_restore(AjLiveMounts *live, const AjPlan *plan, const GPtrArray *wanted,
                                const AjMount *mount, GError **error);
