/* A review as a patch. All that is not the patch itself is what `git apply` skips. */
#pragma once

#include "changes/report.h"

gboolean aj_print_patch(const AjReport *report, GError **error);
