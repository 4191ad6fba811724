/* Saves what `apply` would otherwise lose: the user's side of conflicts, and what is left out. */
#pragma once

#include "changes/apply.h"

/* Copies the user's version of each chosen file that has a conflict. Sets apply->backups if any. */
gboolean aj_back_up_conflicts(AjApply *apply, GError **error);

/* Copies the jail's files that were left out to the run's quarantine. Sets apply->quarantined. */
gboolean aj_quarantine_left_out(AjApply *apply, GError **error);
