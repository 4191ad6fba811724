/* Gives the jail the programs on the user's PATH, so that a name runs the same one as outside. */
#pragma once

#include "plan/plan.h"

/* Warns if a program stays out, and another of its name would run in its place. */
void aj_search_path_offer(AjPlan *plan);
