/* Finds the changes that git would ignore, which are counted and not shown. */
#pragma once

#include "changes/changes.h"

/*
 * The jail's own rules count only for files that are new. Nothing that is tracked or watched is
 * ignored, nor a .gitignore that ignores itself.
 */
void aj_mark_ignored(AjChanges *changes);
