/* Chooses a jail's seccomp filters. */
#pragma once

#include "jail/launch.h"

/* Whether the supervisor must read the arguments of calls. Ask once the gate is chosen. */
gboolean aj_syscalls_need_listener(const AjLaunch *launch);

/* In the supervisor: sends init the allowlist and the guards, which it then loads. */
gboolean aj_syscalls_send_filters(const AjJail *jail, const AjLaunch *launch, GError **error);

/* In the jail's first process: if CPU affinity is the limit, keeps the jail from changing it. */
gboolean aj_syscalls_fix_affinity(const AjLaunch *launch, GError **error);
