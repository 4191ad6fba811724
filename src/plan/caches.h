/* The download caches that a repository's worktrees share. */
#pragma once

#include "plan/plan.h"

/* Once the rules are applied: fills in plan->caches. */
void aj_caches_find(AjPlan *plan);
