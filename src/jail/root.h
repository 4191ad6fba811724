/* Builds the jail's root from a plan, and moves into it. */
#pragma once

#include "jail/walls.h"

/*
 * Needs the jail's namespaces and its capabilities there. Adds a Landlock rule for each mount,
 * sends the supervisor its descriptors, and replaces walls->init by a read-only mount of the same
 * file.
 */
gboolean aj_root_enter(AjWalls *walls, GError **error);

/* For a jail without mounts: adds only the Landlock rule, for the host's file where it lies. */
gboolean aj_root_allow_in_place(const AjMount *mount, AjLandlock *landlock, GError **error);
