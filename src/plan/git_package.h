/*
 * A project that is one directory of a larger checkout, such as a package of a monorepo. Git takes
 * a tracked file that it cannot see for deleted, so the jail may read those, and nothing else
 * there.
 */
#pragma once

#include "git/index.h"
#include "plan/plan.h"

/* Fills in the plan's repository if the project has no .git, and is part of a checkout above it. */
void aj_git_package_find(AjPlan *plan);

/* Says why the jail does not get that repository. Returns FALSE if the project is no package. */
gboolean aj_git_package_warn(AjPlan *plan);

/* After the rules: shows the rest of that checkout, and hides what git does not track. */
void aj_git_package_offer(AjPlan *plan);

/* The record, for aj_places_record_untracked(), that a jail may have made a hidden file's entry. */
char *aj_git_package_name_doubt(const char *path, const AjIndexEntry *entry);
