/* Finds the paths for which learn prints a warning in place of a rule. */
#pragma once

#include "plan/plan.h"

typedef struct {
    char *text;
    /* The verdict, hide or protect, to suggest beneath a wider grant. NONE if a rule exists. */
    AjVerdict restriction;
} AjWarning;

/* The real paths of the existing files that a shell, git or the desktop runs by itself. */
GPtrArray *aj_warnings_find_run_outside(const AjPlan *plan);

/* `path` is as the jail spelled it. The text is NULL if no warning is needed. */
AjWarning aj_warnings_judge(const AjPlan *plan, const GPtrArray *run_outside, const char *path,
                            const AjResolved *place, gboolean writes);

/* The grant in force at a real path, if a profile wrote it with this verdict; else NULL. */
const AjGrant *aj_warnings_find_rule(const AjPlan *plan, const char *real, AjVerdict verdict);
