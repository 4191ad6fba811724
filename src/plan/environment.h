#pragma once

#include "policy/policy.h"

/* The jail's environment, built from nothing. `runtime_directory` is its $XDG_RUNTIME_DIR. */
GStrv aj_environment_build(const AjPolicy *policy, const char *runtime_directory);

/* Wipes this process's own, which /proc would show to whoever gets past the other walls. */
void aj_environment_scrub(void);

/* Takes `environment`, and gives it the variables of gate = proxy. */
GStrv aj_environment_add_proxy(GStrv environment);
