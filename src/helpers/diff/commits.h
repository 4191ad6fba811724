#pragma once

#include "helpers/diff/objects.h"

/* Lists the commits that the new tips lead to and the old ones do not, as AJ_DIFF_COMMITS_TYPE. */
GVariant *aj_commits_find_new(AjObjects *objects, GVariant *tips);
