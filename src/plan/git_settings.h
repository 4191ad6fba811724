/* The user's and the system's git settings, and the files and programs that they name. */
#pragma once

#include "plan/plan.h"

/* Once the rules are applied: offers them, and finds the CAs that git trusts. */
void aj_git_settings_offer(AjPlan *plan);

/* Adds the CAs that a repository's config names, if the jail can read them. */
void aj_git_settings_find_authorities(AjPlan *plan, const char *git_directory);
