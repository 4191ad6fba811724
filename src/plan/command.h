/* Finding the command on the host, and letting the jail read its installation. */
#pragma once

#include "plan/file_map.h"

/* The profile's command, with its variables expanded. */
GStrv aj_command_from_policy(const AjPolicy *policy, GError **error);

/*
 * The path of the program called `name`, looked for in `search_path` (with colons). NULL leaves
 * the search to the jail, whose kept home may have it.
 */
char *aj_command_admit(AjFileMap *map, const AjContext *context, const char *name,
                       const char *search_path);
