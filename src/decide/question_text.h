/* Formats a question for the desktop prompt, and as JSON for `agentjail pending`. */
#pragma once

#include "decide/questions.h"

enum {
    AJ_QUESTION_LONGEST_SUBJECT = 260, /* in characters; a desktop is shown no more */
};

typedef struct {
    const char *id;
    const char *run;
    const AjContext *context;
    const AjQuery *query;
} AjQuestionText;

GString *aj_question_to_json(const AjQuestionText *question);
void aj_question_to_prompt(const AjQuestionText *question, AjPromptRequest *request);
