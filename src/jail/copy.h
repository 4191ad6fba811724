/* Fills the private directory with the host's files that `copy` and `redact` rules name. */
#pragma once

#include "jail/kept_copies.h"
#include "plan/plan.h"
#include "plan/run_inputs.h"

/* For a new, ephemeral home. */
gboolean aj_copy_seeds(const AjPlan *plan, const AjRunInputs *inputs, int private_dir,
                       GError **error);

/*
 * For a kept home, where a file is read again only when the original has changed, and is then
 * merged with the jail's changes. A copy is removed when the original is gone or no longer granted.
 * This may use agentjail-parse, so it runs in the supervisor. It adds lines for the user to
 * `warnings`.
 */
gboolean aj_copy_seeds_to_kept_home(const AjPlan *plan, const AjRunInputs *inputs, const char *path,
                                    const char *run_id, GPtrArray *warnings, GError **error);

/* During a run: makes or removes the copy of one plain file. home->path is NULL if it is not kept.
 */
gboolean aj_copy_change_seed(const AjPlan *plan, const AjSeed *seed, gboolean is_wanted,
                             const AjKeptHome *home, GError **error);
