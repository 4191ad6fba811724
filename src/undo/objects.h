/* Git's objects. They are never removed from a repository that stays, unless they are damaged. */
#pragma once

#include "undo/rollback.h"

/* Whether a path in a git directory is an object or a part of a pack. */
gboolean aj_is_object_path(const char *git_path);

/* `objects` has the changes to the objects of the repository at `top`. */
void aj_objects_keep_sound(AjRollback *rollback, const AjChange *top, const GPtrArray *objects);

/* Also restores the missing objects that only checkpoints after the target hold. */
void aj_objects_recover_later(AjRollback *rollback, const AjChange *top);
