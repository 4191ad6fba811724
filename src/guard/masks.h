/* The kernel drops a mask when a program outside replaces the file under it. This puts it back. */
#pragma once

#include "plan/layout.h"

typedef struct AjMasks AjMasks;

/* `handles` is the jail's, by AjHandle. */
AjMasks *aj_masks_new(const AjLayout *layout, const int *handles);
void aj_masks_free(AjMasks *masks);

/* Once the walls stand, and before the command starts. */
void aj_masks_begin(AjMasks *masks);

/* The paths of all. */
const GPtrArray *aj_masks_paths(const AjMasks *masks);

/* Adds to `renewed` the path of each that it put back. After a failure the jail is left stopped. */
gboolean aj_masks_renew(AjMasks *masks, GPtrArray *renewed, GError **error);
