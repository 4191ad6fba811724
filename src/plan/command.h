/* Finds the command on the host, and lets the jail read its installation. */
#pragma once

#include "plan/file_map.h"

/* Returns the profile's command, with its variables expanded. */
GStrv aj_command_from_policy(const AjPolicy *policy, GError **error);

/*
 * Returns the path of the program `name`, searching the colon-separated `search_path`. NULL leaves
 * the search to the jail, whose persistent home may hold the program.
 */
char *aj_command_find_and_grant(AjFileMap *map, const AjContext *context, const char *name,
                                const char *search_path);
