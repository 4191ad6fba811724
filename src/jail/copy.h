/* Filling the private directory with the host's files that `copy` rules name. */
#pragma once

#include "plan/plan.h"

/*
 * In a `kept` home a file is copied again only when the host's has changed, so the jail's own
 * edits last until then, and it is removed when the host's is gone or no longer granted.
 */
gboolean aj_copy_seeds(const AjPlan *plan, int private_dir, gboolean kept, GError **error);
