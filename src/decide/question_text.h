/* Formats a question for the desktop prompt, and as JSON for `agentjail pending`. */
#pragma once

#include "decide/questions.h"

enum {
    AJ_QUESTION_LONGEST_SUBJECT = 260, /* in characters; a desktop is shown no more */
};

typedef struct {
    char *id;
    const AjRunContext *run;
    AjQuery query;
    /* These two are as in store/askers.h, and NULL for a question that is never shared. */
    char *topic;
    char *joins;
} AjQuestionText;

/* Whether the query comes from `agentjail request`. Its subject is then an option. */
gboolean aj_query_is_request(const AjQuery *query);

GString *aj_question_to_json(const AjQuestionText *question);

/* The question as aj_live_questions() gives it. */
GHashTable *aj_question_to_table(const AjQuestionText *question);

/* `askers` has such a table for each jail that asks. */
void aj_question_to_prompt(const AjQuestionText *question, const GPtrArray *askers,
                           AjPromptRequest *request);
