/* The command that a profile names. */
#pragma once

#include "policy/policy.h"

/* Returns the profile's command, with its variables expanded. */
GStrv aj_command_from_policy(const AjPolicy *policy, GError **error);
