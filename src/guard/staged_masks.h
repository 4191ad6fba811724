/* A program that goes around git's settings can still store a mask in git. This finds that out. */
#pragma once

#include "guard/inspector.h"
#include "guard/redacted.h"
#include "plan/plan.h"

/* Whether a file exists, and has other content than an entry of the index. */
gboolean aj_would_replace(const char *path, const AjIndexEntry *entry);

/* Reports each hidden file that a checkout could now replace. `started` is the run's start. */
void aj_staged_masks_report(const AjPlan *plan, const AjRedacted *redacted, gint64 started,
                            AjReportFunc report);
