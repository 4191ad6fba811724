/* Puts the files that make the jail trust the keeper into its root. */
#pragma once

#include "jail/walls.h"

/* Call it once the plan's mounts are in place. */
gboolean aj_certificates_place(AjWalls *walls, int root, int staging, GError **error);
