/* A question as people and `agentjail pending` get it. */
#pragma once

#include "decide/questions.h"

typedef struct {
    const char *id;
    const char *run;
    const AjContext *context;
    const AjQuery *query;
} AjQuestionText;

GString *aj_question_to_json(const AjQuestionText *question);
void aj_question_to_prompt(const AjQuestionText *question, AjPromptRequest *request);
