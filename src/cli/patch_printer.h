/* Prints a report as a patch. Remarks and commits are printed in forms that `git apply` skips. */
#pragma once

#include "changes/report.h"

gboolean aj_print_patch(const AjReport *report, GError **error);
