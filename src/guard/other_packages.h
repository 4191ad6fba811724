/*
 * A jail in one package of a checkout cannot change the other files, but it can change what git's
 * index has for them. A checkout that fails halfway does that too, and git then exits with 0.
 */
#pragma once

#include "decide/decide.h"
#include "guard/inspector.h"

/*
 * Once the jail is gone: reports the files that were left behind by their entries, and records the
 * hidden ones, so that an entry does not show them to the next jail.
 */
void aj_other_packages_check(const AjRunContext *run, GHashTable *first_index, gint64 started,
                             AjReportFunc report);
