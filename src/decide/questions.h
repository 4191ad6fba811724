/* A run's questions to its user. No answer means no. */
#pragma once

#include "decide/summary.h"
#include "policy/policy.h"
#include "protocol/question_protocol.h"
#include "store/store.h"

typedef struct {
    AjSection section;   /* of the rule that asks */
    const char *subject; /* what a yes grants, as a rule would have it */
    const char *program; /* escaped; may be empty */
    const char *detail;  /* escaped; may be NULL */
    const char
        *variant; /* two questions on one subject are equal only if this is too; may be NULL */
} AjQuery;

typedef struct {
    gboolean allowed;
    const char *by; /* static: desktop, watch, cli, nobody, timeout or limit */
} AjAnswer;

typedef void (*AjAnswered)(AjAnswer answer, gpointer data);

typedef struct {
    const AjPolicy *policy;
    const AjStore *store;
    const char *run;
    const char *prompt_program; /* NULL where it is not installed */
    AjSummary *summary;
} AjQuestionsSetup;

typedef struct AjQuestions AjQuestions;

AjQuestions *aj_questions_new(const AjQuestionsSetup *setup);

/* All that is still open is answered no. */
void aj_questions_free(AjQuestions *questions);

/* Whether anybody is there to answer. */
gboolean aj_questions_can_ask(const AjQuestions *questions);

/* The answer that holds for the rest of the run, or NULL. */
const AjAnswer *aj_questions_standing_answer(const AjQuestions *questions, const AjQuery *query);

/* Whether a question on some port of this host has been answered yes, or could be answered. */
gboolean aj_questions_expect(const AjQuestions *questions, const char *host);

/* TRUE where the answer is known without asking: it was given for this run, or nobody is there. */
gboolean aj_questions_foresee(const AjQuestions *questions, const AjQuery *query, AjAnswer *answer);

/* `answered` comes exactly once, perhaps before this returns. Equal questions become one. */
void aj_questions_ask(AjQuestions *questions, const AjQuery *query, AjAnswered answered,
                      gpointer data);

gboolean aj_questions_answer(AjQuestions *questions, const char *id, AjChoice choice,
                             const char *by, GError **error);
