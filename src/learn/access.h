/* Whether the jail is refused a file that its user could have used outside. */
#pragma once

#include "decide/refusals.h"
#include "host/file_calls.h"
#include "plan/run_context.h"

typedef struct {
    const AjRunContext *run;
    GHashTable *reach;
    int root; /* the jail's */
    AjRefusals *refusals;
    GPtrArray *run_outside; /* of aj_warnings_find_run_outside() */
} AjAccessJudge;

/*
 * `path` is absolute, as the jail spelled it. Where it is refused, this fills in all of `want` but
 * its program, and returns the text that its subject and caution lie in.
 */
GStrv aj_access_judge(const AjAccessJudge *judge, const char *path, AjFileUse use, AjRefusal *want);

/* The interpreter that a script in the jail names, or NULL. */
char *aj_access_find_interpreter(const AjAccessJudge *judge, const char *path);
