/* Lists a project's own files, for `init` and `learn` to draw hints from. */
#pragma once

#include "policy/policy.h"

/*
 * Returns the relative paths of regular files, the shallowest first. It follows no link, and enters
 * no hidden directory, nor one of dependencies or test data. A huge project is cut short.
 */
GPtrArray *aj_project_files_list(const AjPolicy *policy);
