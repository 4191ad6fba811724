/* Finds the changes that git would ignore. `diff` counts those, and does not show them. */
#pragma once

#include "changes/changes.h"

/*
 * So that the jail cannot hide a change, its own ignore rules count only for new files. Tracked and
 * watched files are never ignored, and a .gitignore is ignored only along with its directory.
 */
void aj_mark_ignored(AjChanges *changes);
