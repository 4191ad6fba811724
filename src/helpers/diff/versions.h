#pragma once

#include "helpers/diff/objects.h"

/* Answers AJ_DIFF_VERSIONS. */
GVariant *aj_versions_find(AjObjects *objects, GVariant *question);
