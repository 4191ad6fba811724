/*
 * Shows a jail its limits in /sys/fs/cgroup, as a container does. Runtimes such as Java and Node
 * look there to size their heaps and thread pools.
 */
#pragma once

#include "jail/walls.h"

/* Call once /proc is mounted. Does nothing unless the user or a container has a limit. */
gboolean aj_limit_files_place(const AjWalls *walls, int root, int staging, GError **error);
