/* Builds a checkpoint's tree: the directories that lead from "/" to its roots, and the roots. */
#pragma once

#include "checkpoint/take.h"

/*
 * A file that `base` shows to be unchanged is not read. `base` may be NULL. `differs` says whether
 * any root differs from what `base` has at its path.
 */
gboolean aj_scan_roots(AjCheckpointStore *store, const AjTakeRequest *request,
                       const AjCheckpoint *base, AjObjectId *top, gboolean *differs,
                       GError **error);
