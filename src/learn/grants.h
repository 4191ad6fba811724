/* Merging the refused paths into the directories that a person would grant. */
#pragma once

#include "jail/plan.h"
#include "learn/wants.h"

/* The wants of files, each with the path of the grant that covers it as its subject. */
AjWants *aj_grants_merge(const AjWants *wants, const AjPlan *plan);
