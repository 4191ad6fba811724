/* Decides which differences between the project and the target are undone. */
#pragma once

#include "undo/rollback.h"
#include "undo/undo.h"

/* Leaves in rollback->changes, as applicable, what is to be written. Notes the rest. */
gboolean aj_undo_select(AjRollback *rollback, const AjUndoRequest *request, GError **error);
