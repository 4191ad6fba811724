/*
 * Moves held changes out of the project and back. The list of held changes is the journal: a change
 * is saved as AJ_HELD_MOVING before its file is touched, and the next set-aside finishes the move.
 */
#pragma once

#include "store/held.h"

/*
 * Gives the project the host's version of each change that is AJ_HELD_MOVING, and saves the list.
 * If such a change lacks the file of the jail's version, the project's file becomes that.
 */
gboolean aj_set_aside(AjHeld *held, GError **error);

/* Shows a jail these changes, except where the host's file has changed meanwhile. */
gboolean aj_lend(AjHeld *held, const GPtrArray *changes, GError **error);

/*
 * The user's yes. What was there is kept among the replaced files of each change's run. A change
 * that fails goes on waiting. The paths of the others are added to `done`.
 */
gboolean aj_put_in_place(AjHeld *held, const GPtrArray *changes, GPtrArray *done, GError **error);

/* Whether content with this digest was ever set aside, and has had no yes. */
gboolean aj_was_set_aside(const AjHeld *held, const char *digest);

/* The last resort, since a jail can fill the disk: renames a file to NAME.quarantined, once. */
void aj_disarm_in_place(const char *path);
