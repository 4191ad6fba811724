/* Whether the user's repositories will be whole after `apply`. */
#pragma once

#include "changes/changes.h"

/*
 * It fails where a chosen object is not what its name says, since git might prefer it to the
 * user's own, or where the project's refs would lead to an object that is missing.
 */
gboolean aj_check_objects(const AjChanges *changes, GError **error);
