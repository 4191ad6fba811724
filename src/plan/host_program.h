/* Finds programs to run outside the jail, using no file that a jail could have written. */
#pragma once

#include "plan/file_map.h"

/* Whether `path` is absolute, and no jail could have written it or a link on the way to it. */
gboolean aj_host_path_is_safe(const AjFileMap *files, const char *path);

/* Searches PATH for a name that is not absolute. Returns NULL if there is no safe program. */
char *aj_host_program_find(const AjFileMap *files, const char *name);

GStrv aj_host_program_environment(const AjFileMap *files);

/* A GSpawnChildSetupFunc. The program gets neither the run's session nor its blocked signals. */
void aj_host_program_detach(gpointer unused);
