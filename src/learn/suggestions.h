/* From all that was refused to the fewest profile lines that allow it. */
#pragma once

#include "decide/refusals.h"
#include "plan/plan.h"

typedef struct {
    AjSection section;
    char *subject; /* as a profile has it, without quotes */
    AjVerdict verdict;
    char *caution; /* with one, it is only a comment */
    GPtrArray *programs;
    GPtrArray *details;
} AjSuggestion;

/* AjSuggestion, by section and subject. */
GPtrArray *aj_suggestions_make(const AjRefusals *refusals, const AjPlan *plan);

/* "SUBJECT = VERDICT" */
char *aj_suggestion_format(const AjSuggestion *lesson);

/* As the text of a profile. */
GString *aj_suggestions_format(const GPtrArray *lessons);
