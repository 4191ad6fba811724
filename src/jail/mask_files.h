/* The files that keep masks out of git. */
#pragma once

#include "plan/git_masks.h"

/* Call this once the masks are mounted. `root` must be writable. `masks` may be NULL. */
gboolean aj_mask_files_place(const AjGitMasks *masks, int root, int staging, GError **error);
