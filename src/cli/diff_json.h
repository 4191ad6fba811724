#pragma once

#include "changes/report.h"

/* For `diff --json`. `checkpoint` is NULL for a review. */
gboolean aj_print_report_json(const char *run, const char *checkpoint, const AjReport *report,
                              GError **error);
