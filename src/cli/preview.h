/*
 * Reads a project's profile before the user has trusted it. A jail or a cloned repository may have
 * written it, so it is parsed in a confined child, which can only read files.
 */
#pragma once

#include "policy/context.h"

/*
 * Adds the project's file and the files that it includes to `sources` (AjSource). Returns the
 * sentences that describe them.
 */
GStrv aj_preview_project(const AjContext *context, GPtrArray *sources, GError **error);
