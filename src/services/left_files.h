/*
 * The user's files that a jail left in its own home, or moved to its /tmp. The summary names each
 * one with its place on the host. Those that would vanish with the jail are first copied to
 * runs/ID/left.
 */
#pragma once

#include "decide/summary.h"
#include "jail/launch.h"
#include "plan/run_context.h"

/* Call it once the jail has ended. `memory` is AJ_HANDLE_MEMORY; `started` is a file time. */
void aj_left_files_keep(const AjRunContext *run, AjSummary *summary, const AjStorage *storage,
                        int memory, gint64 started);
