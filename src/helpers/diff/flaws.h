/* Checks a jail's git objects before they enter the user's repository. */
#pragma once

#include <glib.h>

/* Describes the first forged or missing object, or gives an empty text. NULL if libgit2 fails. */
GVariant *aj_flaws_find(int users_objects, int jails_objects, GVariant *new_objects);
