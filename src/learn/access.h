/* Finds out whether the jail is refused a file that its user could have used outside. */
#pragma once

#include "decide/refusals.h"
#include "host/file_calls.h"
#include "plan/run_context.h"

typedef struct {
    const AjRunContext *run;
    GHashTable *reach;
    int root; /* the jail's */
    AjRefusals *refusals;
    GPtrArray *run_outside; /* from aj_warnings_find_run_outside() */
} AjAccessJudge;

/*
 * `path` is absolute, as the jail spelled it. If it is refused, fills in `refusal`, apart from the
 * program, and returns the strings that its subject and warning point to. Otherwise returns NULL.
 */
GStrv aj_access_judge(const AjAccessJudge *judge, const char *path, AjFileUse use,
                      AjRefusal *refusal);

/* The interpreter that a script in the jail names, or NULL. */
char *aj_access_find_interpreter(const AjAccessJudge *judge, const char *path);
