/* Reads a checkpoint's roots into the pack, depth first. A jail may be changing them meanwhile. */
#pragma once

#include "checkpoint/take.h"

/*
 * A file that `base` shows to be unchanged is not read. `base` may be NULL. `differs` says whether
 * any root differs from what `base` has at its path.
 */
gboolean aj_scan(AjCheckpointStore *store, const AjTakeRequest *request, const AjCheckpoint *base,
                 AjObjectId *top, gboolean *differs, GError **error);
