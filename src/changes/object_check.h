/* Checks that the chosen changes will leave the user's repositories intact. */
#pragma once

#include "changes/changes.h"

/*
 * Fails if a new object's content does not match its name, since git might prefer it to the user's
 * own copy. Also fails if the project's refs would lead to an object that is missing.
 */
gboolean aj_check_objects(const AjChanges *changes, GError **error);
