/* `command-options`: the options of a profile's command that name directories to grant. */
#pragma once

#include "policy/policy.h"

gboolean aj_command_options_check(const AjRule *setting, GError **error);

/* Returns a `write` rule, as --write makes it, for each directory that `arguments` name. */
GPtrArray *aj_command_options_to_rules(const AjPolicy *policy, char **arguments, GError **error);
