/* The jail's environment. Every variable that agentjail adds to it is set through this module. */
#pragma once

#include "policy/policy.h"

/*
 * Applies the [environment] rules to an empty environment, and warns of each secret that it
 * withholds. `runtime_directory` is the jail's.
 */
GStrv aj_environment_build(const AjPolicy *policy, const char *runtime_directory,
                           GPtrArray *warnings);

/* Sets a variable, replacing any value that a rule gave it. */
void aj_environment_set(GStrv *environment, const char *name, const char *value);

/* Adds a directory to the start or the end of PATH. An unset PATH stays unset. */
void aj_environment_add_to_path(GStrv *environment, const char *directory, gboolean at_start);

/*
 * Appends a setting to git's GIT_CONFIG_KEY_n list, after those of the profiles and the user.
 * Fails if GIT_CONFIG_COUNT is not a number.
 */
gboolean aj_environment_add_git_setting(GStrv *environment, const char *key, const char *value,
                                        GError **error);

/* Takes ownership of `environment`, and returns it with the variables that gate = proxy needs. */
GStrv aj_environment_add_proxy(GStrv environment);
