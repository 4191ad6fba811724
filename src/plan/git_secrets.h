/* Finds the git configs that a jail could read and that hold secrets, and has them redacted. */
#pragma once

#include "plan/plan.h"

/* Once the rules are applied. Each gets a private copy, or else a mask with placeholders. */
void aj_git_secrets_find(AjPlan *plan);

/* FALSE without mounts, and on the host's network, where no keeper could put a secret back. */
gboolean aj_git_secrets_are_redacted(const AjPlan *plan);
