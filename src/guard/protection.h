/*
 * Guards the project during a run. It starts the guard's three jobs (masks.h, git_copies.h and
 * search.h), passes them inotify's events, and ends the run if one of them fails.
 */
#pragma once

#include "decide/decide.h"
#include "jail/launch.h"
#include "store/reviews.h"

typedef struct AjProtection AjProtection;

/* Records the project's state. `handles` is indexed by AjHandle. `review` may be NULL. */
AjProtection *aj_protection_new(AjDecider *decider, const AjJail *jail, const int *handles,
                                AjReview *review);
void aj_protection_free(AjProtection *protection);

/* Call this once the walls are built, right before the command starts. */
gboolean aj_protection_begin(AjProtection *protection, GError **error);

/* Call this before a suspended jail continues, since the user may have replaced a masked file. */
void aj_protection_catch_up(AjProtection *protection);

/* Makes the last checks once the jail is gone. Fails if the guard had to end the run. */
gboolean aj_protection_finish(AjProtection *protection, GError **error);
