/*
 * Guards the project during a run. It starts the guard's jobs (masks.h, redacted.h, new_secrets.h,
 * git_copies.h and search.h), passes them inotify's events, and ends the run if one of them fails.
 */
#pragma once

#include "guard/question.h"
#include "host/cgroup.h"
#include "jail/launch.h"
#include "store/reviews.h"

typedef struct AjProtection AjProtection;

/* Records the project's state. `handles` is indexed by AjHandle. `cgroup` and `review` may be NULL.
 */
AjProtection *aj_protection_new(AjDecider *decider, const AjLaunch *launch, const AjJail *jail,
                                const AjCgroup *cgroup, const int *handles, AjReview *review);
void aj_protection_free(AjProtection *protection);

/*
 * Call this once the walls are built, right before the command starts. `start_id` names
 * the run's first checkpoint, and may be NULL.
 */
gboolean aj_protection_begin(AjProtection *protection, const char *start_id, GError **error);

/* Makes the jail's mounts, and all of the guard's jobs, match the context's plan. */
gboolean aj_protection_follow(AjProtection *protection, GError **error);

/* Call this when a jail is suspended and before it continues, since the user edits meanwhile. */
void aj_protection_catch_up(AjProtection *protection);

/*
 * Once the jail is gone: sets aside what the host would run, and asks about it unless `asking` is
 * NULL. Fails if the guard had to end the run.
 */
gboolean aj_protection_finish(AjProtection *protection, const AjAsking *asking, GError **error);
