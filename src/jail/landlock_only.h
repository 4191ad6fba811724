/* The weaker jail with no namespaces, in which Landlock and seccomp stand alone. */
#pragma once

#include "jail/launch.h"
#include "protocol/helper.h"

/* Fills the private home, and makes the rules. Returns the private store. */
int aj_landlock_only_arrange_files(const AjLaunch *launch, AjLandlock *landlock, GError **error);

/* Takes `environment`, and points it at the private home and scratch. */
GStrv aj_landlock_only_move_environment(const AjLaunch *launch, GStrv environment);

/* In init, once Landlock holds it: whether a signal to all reaches only the jail. */
gboolean aj_landlock_only_check_signals(pid_t supervisor, GError **error);

/* In init, after that: ends every process of the jail, as a PID namespace would. */
void aj_landlock_only_end_all(void);
