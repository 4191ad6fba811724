/* The files that go with the masks: spare ones, and what keeps masks out of git. */
#pragma once

#include "jail/walls.h"

/* In AJ_HANDLE_STAGING: empty masks, for a file that replaces a directory, and the reverse. */
#define AJ_SPARE_FILE "spare-file"
#define AJ_SPARE_DIRECTORY "spare-directory"

/* Call this once the masks are mounted, while the root is still writable. */
gboolean aj_mask_files_place(AjWalls *walls, int root, int staging, GError **error);
