/* `command-options`: the options of a profile's command that name directories to grant. */
#pragma once

#include "policy/policy.h"

gboolean aj_command_options_check(const AjRule *setting, GError **error);

/* Adds a `write` rule, as --write makes it, for each directory that `arguments` name. */
gboolean aj_command_options_grant(AjPolicy *policy, char **arguments, GError **error);

/* Returns the absolute paths of the settings files that `arguments` name. */
GPtrArray *aj_command_options_list_files(const AjPolicy *policy, char **arguments);

/* The words before any "--" that are neither such an option nor its value. They are borrowed. */
GPtrArray *aj_command_options_list_others(const AjPolicy *policy, char **arguments);
