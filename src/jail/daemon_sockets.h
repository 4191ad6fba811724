/*
 * Nix's client gives a misleading error when it finds no socket of its daemon. So the jail gets a
 * socket at that path, on which the supervisor hangs up, and the summary says why.
 */
#pragma once

#include "jail/walls.h"

gboolean aj_daemon_sockets_place(AjWalls *walls, int root, GError **error);
