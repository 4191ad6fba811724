/* What a jail's root holds whatever the grants: agentjail's files, sockets, terminals and /proc. */
#pragma once

#include "jail/walls.h"

/* Mounts /proc over `staging`, and sends the supervisor the socket of each service. */
gboolean aj_builtin_files_place(AjWalls *walls, int root, int staging, GError **error);
