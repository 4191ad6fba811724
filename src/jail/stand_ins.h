/* Mounts a stand-in over each program that the plan covers. */
#pragma once

#include "jail/walls.h"

/*
 * Call it once the layout is mounted in `root`, and before the pivot. Sends the supervisor each
 * real program, and a directory in which it can make links.
 */
gboolean aj_stand_ins_place(AjWalls *walls, int root, GError **error);
