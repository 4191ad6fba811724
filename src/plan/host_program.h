/* Running a program on the host, by way of nothing that a jail could have written. */
#pragma once

#include "plan/file_map.h"

/* Whether it is absolute, and no jail could have written it or a link on the way. */
gboolean aj_host_path_is_safe(const AjFileMap *files, const char *path);

/* A name is looked for on PATH. NULL where there is none out of every jail's reach. */
char *aj_host_program_find(const AjFileMap *files, const char *name);

GStrv aj_host_program_environment(const AjFileMap *files);
