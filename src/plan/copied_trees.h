/*
 * A copy cannot keep the meaning of links, and a start has no time to compare a large tree. So in a
 * directory that a built-in profile copies, such as an agent's skills, a subdirectory is mounted
 * read-only if it is large, is a link, or holds links.
 */
#pragma once

#include "plan/plan.h"

/* Call it once the rules are applied, and only for a jail with mounts. */
void aj_copied_trees_offer(AjPlan *plan);
