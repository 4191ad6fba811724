/* Finds the files that a hook's or a server's script needs, by the names that it mentions. */
#pragma once

#include "plan/named_files.h"

/* Shows what the script at `path` mentions, and so on from there. */
void aj_script_files_follow(AjNamer *namer, const char *path, const AjResolved *place);

/* Shows the files in a directory that a script mentions, if it mentions their names too. */
void aj_script_files_add_directory(const AjNamer *namer, const char *path, const AjResolved *place);

/* If a command works in a package, shows what its manifest and `words` lead to. */
void aj_script_files_enter_package(const AjNamer *namer, const char *directory, char **words);

/* Shows each package at or near the top of a directory, such as a skill. FALSE if there is none. */
gboolean aj_script_files_add_packages(const AjNamer *namer, const char *directory);
