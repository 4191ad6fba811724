#pragma once

#include "host/filter_builder.h"
#include "jail/launch.h"

/* The guards that a policy needs: only what has rules is sent to the supervisor. */
AjFilterKind aj_syscalls_choose_guards(const AjLaunch *launch);

/* Loads the allowlist and then `guards`. *listener stays -1 where those send nothing out. */
gboolean aj_syscalls_confine(const AjPolicy *policy, AjFilterKind guards, int *listener,
                             GError **error);
