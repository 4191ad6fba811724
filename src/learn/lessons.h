/* From all that was refused to the fewest profile lines that allow it. */
#pragma once

#include "jail/plan.h"
#include "learn/wants.h"

typedef struct {
    AjSection section;
    char *subject; /* as a profile has it, without quotes */
    AjVerdict verdict;
    char *caution; /* with one, it is only a comment */
    GPtrArray *programs;
    GPtrArray *details;
} AjLesson;

/* AjLesson, by section and subject. */
GPtrArray *aj_lessons_draw(const AjWants *wants, const AjPlan *plan);

/* "SUBJECT = VERDICT" */
char *aj_lesson_format(const AjLesson *lesson);

/* As the text of a profile. */
GString *aj_lessons_format(const GPtrArray *lessons);
