/* Turns the refusals of a run into the fewest profile lines that would allow them. */
#pragma once

#include "decide/refusals.h"
#include "plan/plan.h"

typedef struct {
    AjSection section;
    char *subject; /* as a profile has it, without quotes */
    AjVerdict verdict;
    char *warning; /* if set, the suggestion is printed as a comment */
    GPtrArray *programs;
    GPtrArray *details;
} AjSuggestion;

/* An array of AjSuggestion, sorted by section and subject. */
GPtrArray *aj_suggestions_make(const AjRefusals *refusals, const AjPlan *plan);

/* "SUBJECT = VERDICT" */
char *aj_suggestion_format(const AjSuggestion *suggestion);

/* Formats the suggestions as the text of a profile. */
GString *aj_suggestions_format(const GPtrArray *suggestions);
