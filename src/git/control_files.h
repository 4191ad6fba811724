/* The files in a checkout that git runs, or takes settings from. */
#pragma once

#include "git/repository.h"

/* Adds their paths, whether or not they exist. The user's global settings count too. */
void aj_control_files_find(const AjRepository *repository, const char *checkout, GPtrArray *paths);
