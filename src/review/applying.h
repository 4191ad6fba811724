/*
 * The checkpoints around an `apply`, and a record of what it means to write. With those, `undo` can
 * take back a finished `apply`, and `discard` one that was cut short.
 */
#pragma once

#include "changes/apply.h"
#include "policy/policy.h"
#include "store/reviews.h"

/*
 * Calls aj_apply() between two checkpoints. If the first cannot be taken, nothing changes. Call
 * aj_parse_check() first, since taking a checkpoint forgets a failure of the parser.
 */
gboolean aj_applying_run(const AjReview *review, AjApply *apply, const AjPolicy *policy,
                         GError **error);

/*
 * Takes back what an unfinished `apply` has written. Adds to `spared` the files that the user has
 * changed since, which stay. Sets *is_done to FALSE if that `apply` has no checkpoint.
 */
gboolean aj_applying_roll_back(const AjStore *store, const AjReview *review, GPtrArray *spared,
                               gboolean *is_done, GError **error);
