/*
 * An unfinished rebase, `git am` or cherry-pick can run commands when it is continued. Only the
 * lines that could do so are held, so that --continue, --abort and an autostash all still work.
 */
#pragma once

#include "store/held.h"

/* `directory` holds such an operation's state. Call aj_set_aside() afterwards. */
gboolean aj_rebase_hold(AjHeld *held, const char *run, const char *directory, GError **error);
