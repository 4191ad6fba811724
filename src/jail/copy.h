/* Fills the private directory with the host's files that `copy` rules name. */
#pragma once

#include "plan/plan.h"

/*
 * In a `kept` home, a file is copied again only when the original has changed, so the jail's edits
 * last until then. The copy is removed when the original is gone or no longer granted.
 */
gboolean aj_copy_seeds(const AjPlan *plan, int private_dir, gboolean kept, GError **error);
