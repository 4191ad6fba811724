/* The questions that a run puts to its user. A question that nobody answers counts as a no. */
#pragma once

#include "decide/summary.h"
#include "plan/run_context.h"
#include "protocol/question_protocol.h"

typedef struct {
    AjSection section;
    const char *subject; /* what a yes grants, spelled as in a rule */
    const char *program; /* escaped; may be empty */
    const char *detail;  /* escaped; may be NULL */
    const char *variant; /* queries on one subject merge only if this is equal; may be NULL */
    /* The caller makes a yes into a grant, so only a no stands, and nothing is remembered here. */
    gboolean is_grant;
} AjQuery;

typedef struct {
    gboolean allowed;
    /* desktop, watch, cli, terminal, remembered, nobody, timeout or limit; NULL for a rule */
    const char *by;
    gboolean is_standing; /* the answer holds for the rest of the run */
    gboolean is_always;   /* the user wants it kept for later runs */
} AjAnswer;

typedef void (*AjAnswered)(AjAnswer answer, gpointer data);

typedef struct AjQuestions AjQuestions;

AjQuestions *aj_questions_new(const AjRunContext *run, const char *prompt_program,
                              AjSummary *summary);

/* These two answer every open question with no. */
void aj_questions_refuse_all(AjQuestions *questions);
void aj_questions_free(AjQuestions *questions);

/* Whether anybody is there to answer. */
gboolean aj_questions_can_ask(const AjQuestions *questions);

/* Whether some port of `host`, or of any host if it is NULL, has a yes or could get one. */
gboolean aj_questions_may_allow_host(AjQuestions *questions, const char *host);

/* TRUE if asking is needless: the subject has a standing answer, or nobody is there. */
gboolean aj_questions_answer_now(AjQuestions *questions, const AjQuery *query, AjAnswer *answer);

/*
 * Asks a query that aj_questions_answer_now() could not answer. Calls `answered` exactly once,
 * perhaps before returning.
 */
void aj_questions_ask(AjQuestions *questions, const AjQuery *query, AjAnswered answered,
                      gpointer data);

/* Forgets the standing answers that a revoke of `rule` names. FALSE if there were none. */
gboolean aj_questions_forget(AjQuestions *questions, const AjRule *rule);

/* Call it after a grant, which may beat what another jail has kept. */
void aj_questions_reread(AjQuestions *questions);

/* Closes the open question that is equal to `query`, if there is one, with this answer. */
void aj_questions_withdraw(AjQuestions *questions, const AjQuery *query, AjAnswer answer);

/* Shows on the desktop what came of an answer, in place of the last such news. */
void aj_questions_tell(AjQuestions *questions, const char *news);

/* The user has closed the notification that another jail showed for the question `id`. */
void aj_questions_dismiss(AjQuestions *questions, const char *id);

/* Delivers the user's choice for the open question `id`. */
gboolean aj_questions_answer(AjQuestions *questions, const char *id, AjChoice choice,
                             const char *by, GError **error);
