/*
 * A project that is one directory of a larger checkout, such as a package of a monorepo. Git takes
 * a tracked file that it cannot see for deleted, so the jail may read those, and nothing else
 * there.
 */
#pragma once

#include "plan/plan.h"

/* Fills in the plan's repository if the project has no .git, and is part of a checkout above it. */
void aj_git_package_find(AjPlan *plan);

/* Once the rules are applied: shows the rest of that checkout, and hides what git does not track.
 */
void aj_git_package_offer(AjPlan *plan);
