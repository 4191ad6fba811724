/* The one path from a rule to an answer, the audit log, the summary and `agentjail learn`. */
#pragma once

#include "decide/audit.h"
#include "decide/questions.h"
#include "decide/refusals.h"

typedef struct AjGrants AjGrants;
typedef struct AjOutdated AjOutdated;

/* Other modules use these members only for warnings, notices and events with no verdict. */
typedef struct {
    const AjRunContext *run;
    AjAudit *audit; /* NULL until aj_decider_open_log() */
    AjSummary *summary;
    AjOutdated *outdated; /* see outdated.h */
    AjQuestions *questions;
    AjRefusals *refusals; /* NULL unless this is `agentjail learn` */
    AjGrants *grants;     /* see grants.h; NULL until the jail runs */
} AjDecider;

/* Something that the jail wants to do. All text is escaped; all but `subject` may be NULL. */
typedef struct {
    AjSection section;
    const AjRule *rule; /* the rule that matched; NULL refuses */
    const char *subject;
    const char *program;
    const char *event;        /* the name in the log, if not the section's usual one */
    const char *reason;       /* for the log: what the rule alone does not explain */
    const char *rule_subject; /* what a question grants and learn suggests, if not `subject` */
    const char *detail;       /* shown only in a question, so it may hold a secret */
    const char *variant;      /* two actions share an "allow once" only if this is equal */
    const char *cure;         /* NULL means "to allow it, under [SECTION]: SUBJECT = allow" */
    const char *warning;      /* learn prints this in place of a rule */
    gboolean needs_private;   /* learn suggests `allow private` */
    gboolean is_grant;        /* see AjQuery */
} AjAction;

/* An action that waits for the user's answer. */
typedef struct AjPending AjPending;

/* `action` is a copy whose `cure` is filled in. It is valid only during the call. */
typedef void (*AjDecided)(const AjAction *action, AjAnswer answer, gpointer data);

/* `prompt_program` is NULL if that helper is not installed. */
AjDecider *aj_decider_new(const AjRunContext *run, const char *prompt_program,
                          AjRefusals *refusals);
gboolean aj_decider_open_log(AjDecider *decider, const AjStartEvent *start, GError **error);

/* Refuses what still waits, closes the log, prints the summary and frees the decider. */
void aj_decider_finish(AjDecider *decider, int status, gboolean quiet);

static inline const AjPolicy *aj_decider_policy(const AjDecider *decider)
{
    return decider->run->plan->policy;
}

/* Answers without waiting, and records a no. Returns FALSE if the user would have to be asked. */
gboolean aj_decide_now(AjDecider *decider, const AjAction *action, AjAnswer *answer);

/*
 * Asks the user if the rule says so, records a no, and calls `done`, perhaps before returning.
 * *pending is set only while the action waits, so `done` may free the memory that holds it.
 */
void aj_decide(AjDecider *decider, const AjAction *action, AjDecided done, gpointer data,
               AjPending **pending);

/*
 * Makes sure that `done` is not called. Does nothing if *pending is NULL. The question stays open,
 * since its answer may hold for later actions, and a no is still recorded.
 */
void aj_pending_cancel(AjPending **pending);

/* Records a yes that is being carried out, or a no that the caller reached by itself. */
void aj_decide_record(AjDecider *decider, const AjAction *action, AjAnswer answer);

/* Records a no that no rule would change, so learn is not told. `by` is as in AjAnswer. */
void aj_decide_forbid(AjDecider *decider, AjAction action, const char *cure, const char *by);

/* Records that a limit was hit by many actions. The summary calls them `plural`. */
void aj_decide_record_limit(AjDecider *decider, const char *subject, const char *plural,
                            AjVerdict verdict, const char *reason);

/* Tells learn of a refusal, without logging it. `comment`, if any, follows the suggested rule. */
void aj_decide_suggest(AjDecider *decider, const AjAction *action, const char *comment);
