/* Why a path gets a warning in place of a line. */
#pragma once

#include "plan/plan.h"

typedef struct {
    char *text;
    AjVerdict guard; /* the rule that keeps a wider line from granting it; NONE where one does */
} AjWarning;

/* The real paths of those places that a shell, git or the desktop runs by itself, and that exist.
 */
GPtrArray *aj_warnings_find_run_outside(const AjPlan *plan);

/* `path` is as the jail spelled it. The text is NULL where there is no objection. */
AjWarning aj_warnings_judge(const AjPlan *plan, const GPtrArray *run_outside, const char *path,
                            const AjResolved *place, gboolean writes);

/* The grant of a profile that has this verdict and holds at a real path, or NULL. */
const AjGrant *aj_warnings_find_rule(const AjPlan *plan, const char *real, AjVerdict verdict);
