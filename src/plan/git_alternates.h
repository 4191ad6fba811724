/* The object directories that a repository borrows from, as after git clone --shared. */
#pragma once

#include "plan/plan.h"

/* Offers each one that the user's own git has named, and warns of the others. */
void aj_git_alternates_offer(AjPlan *plan, const char *git_directory);
