/*
 * A checkpoint that was taken during a run holds whatever the jail had planted by then, before the
 * guard could take it out. Going back to one must not arm that.
 */
#pragma once

#include "undo/rollback.h"

/* Returns the oldest run that was at work when the target was taken, or NULL. */
const char *aj_find_run_at_target(const AjRollback *rollback, const GPtrArray *live_runs);

/*
 * Leaves out and names each hook, harmful setting, rebase state and watched file that was not there
 * at the run's start or end. `watched` holds patterns. The real paths in `allowed` are spared.
 */
gboolean aj_leave_out_planted(AjRollback *rollback, const char *run, const GPtrArray *watched,
                              const GPtrArray *allowed, GError **error);
