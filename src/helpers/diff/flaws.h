/* Checks a jail's git objects before they enter the user's repository. */
#pragma once

#include "helpers/diff/objects.h"

/* Describes the first forged or missing object, or gives an empty text. */
GVariant *aj_flaws_find(AjObjects *users, AjObjects *jails, GVariant *new_objects);
