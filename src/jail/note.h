/* Tells an agent that it is jailed, at the end of the jail's copy of the user's instructions. */
#pragma once

#include "plan/plan.h"

/* The `note-files` that are the jail's own, as paths in the private directory. */
GStrv aj_note_find_files(const AjPlan *plan);

/* Puts the note in the first file with other text, or else in the last, and in no other. */
gboolean aj_note_place(const AjPolicy *policy, int private_dir, GStrv files, GError **error);

/* Takes the note out, so that it does not count as the jail's change. Sets errno. */
gboolean aj_note_remove(int private_dir, const char *file);

/* `text` may be NULL. */
gboolean aj_note_is_in(const GString *text);

/* Takes every note out of `text`. Returns where the first stood, or -1. */
gssize aj_note_erase(GString *text);
