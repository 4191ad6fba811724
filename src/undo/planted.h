/*
 * A checkpoint that was taken during a run holds whatever the jail had planted by then, before the
 * guard could take it out. Going back to one must not arm that.
 */
#pragma once

#include "undo/undo.h"

/*
 * Leaves out and names each hook, harmful setting, rebase state and watched file that was not there
 * before the jails ran, or after they ended. A path that is named with --force is spared.
 */
gboolean aj_leave_out_planted(AjRollback *rollback, const AjUndoRequest *request, GError **error);
