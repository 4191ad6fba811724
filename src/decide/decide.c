#include "decide/decide.h"

#include "decide/outdated.h"
#include "policy/kept.h"
#include "store/runs.h"

struct AjPending {
    AjDecider *decider;
    AjAction action;
    GStringChunk *texts;
    AjDecided done;
    gpointer data;
    AjPending **handle; /* the caller's pointer to this; NULL once cancelled */
};

static const char *const event_names[AJ_SECTION_COUNT] = {
    [AJ_SECTION_NETWORK] = "connect",
    [AJ_SECTION_COMMANDS] = "command",
    [AJ_SECTION_HTTP] = "http",
    [AJ_SECTION_SERVICES] = "service",
};

static const char *get_rule_subject(const AjAction *action)
{
    return action->rule_subject != NULL ? action->rule_subject : action->subject;
}

static char *make_cure(const AjAction *action)
{
    if (action->cure != NULL)
        return g_strdup(action->cure);
    return g_strdup_printf("to allow it, under [%s]: %s = allow", aj_section_name(action->section),
                           get_rule_subject(action));
}

/* A built-in profile, or an answer for all projects, denies only what an agent always tries. */
static gboolean is_routine_refusal(const AjAction *action)
{
    return action->section == AJ_SECTION_NETWORK && action->rule != NULL &&
           action->rule->verdict == AJ_VERDICT_DENY &&
           (aj_rule_is_built_in(action->rule) ||
            g_str_has_suffix(action->rule->origin.file, "/answers/" AJ_COMMON_ANSWERS ".ini"));
}

void aj_decide_suggest(AjDecider *decider, const AjAction *action, const char *comment)
{
    AjRefusal refusal = {
        .section = action->section,
        .subject = get_rule_subject(action),
        .verdict = action->needs_private ? AJ_VERDICT_ALLOW_PRIVATE : AJ_VERDICT_ALLOW,
        .program = action->program,
        .warning = action->warning,
        .detail = comment,
    };

    if (decider->refusals != NULL)
        aj_refusals_add(decider->refusals, &refusal, action->rule);
}

/* Writes the log, and for a no the summary. Returns the summary's new line, or -1. */
static int report(AjDecider *decider, const AjAction *action, AjAnswer answer)
{
    AjEvent event = {
        .event = action->event != NULL ? action->event : event_names[action->section],
        .subject = action->subject,
        .verdict = answer.allowed ? AJ_VERDICT_ALLOW : AJ_VERDICT_DENY,
        .rule = action->rule,
        .program = g_strcmp0(action->program, "") == 0 ? NULL : action->program,
        .reason = action->reason,
        .answered_by = answer.by,
    };

    aj_audit_record(decider->audit, &event);
    if (answer.allowed || is_routine_refusal(action))
        return -1;

    g_autofree char *cure = make_cure(action);
    return aj_summary_add_refusal(decider->summary, action->subject, event.program, cure);
}

void aj_decide_record(AjDecider *decider, const AjAction *action, AjAnswer answer)
{
    int line = report(decider, action, answer);

    if (line >= 0)
        aj_outdated_follow(decider->outdated, action, line);
    /* A name can get an address although each connection to it is refused. */
    if (answer.allowed && g_strcmp0(action->event, "resolve") != 0)
        aj_outdated_note_yes(decider->outdated, action, answer);
    if (!answer.allowed && !is_routine_refusal(action) && !action->is_grant)
        aj_decide_suggest(decider, action, NULL);
}

void aj_decide_forbid(AjDecider *decider, AjAction action, const char *cure, const char *by)
{
    action.cure = cure;
    report(decider, &action, (AjAnswer){ .by = by });
}

void aj_decide_record_limit(AjDecider *decider, const char *subject, const char *plural,
                            AjVerdict verdict, const char *reason)
{
    aj_audit_record(decider->audit, &(AjEvent){ "limit", subject, verdict, .reason = reason });
    aj_summary_add_refusal(decider->summary, plural, NULL, reason);
}

static AjQuery make_query(const AjAction *action)
{
    return (AjQuery){
        action->section, get_rule_subject(action), action->program != NULL ? action->program : "",
        action->detail,  action->variant,          action->is_grant
    };
}

gboolean aj_decide_now(AjDecider *decider, const AjAction *action, AjAnswer *answer)
{
    AjVerdict verdict = action->rule != NULL ? action->rule->verdict : AJ_VERDICT_DENY;
    AjQuery query = make_query(action);

    *answer =
        (AjAnswer){ .allowed = verdict == AJ_VERDICT_ALLOW || verdict == AJ_VERDICT_ALLOW_PRIVATE };
    if (verdict == AJ_VERDICT_ASK && !aj_questions_answer_now(decider->questions, &query, answer))
        return FALSE;
    if (!answer->allowed)
        aj_decide_record(decider, action, *answer);
    return TRUE;
}

static void copy_texts(AjAction *action, GStringChunk *texts)
{
    const char **fields[] = { &action->subject, &action->program,      &action->event,
                              &action->reason,  &action->rule_subject, &action->detail,
                              &action->variant, &action->cure,         &action->warning };

    for (gsize i = 0; i < G_N_ELEMENTS(fields); i++)
        if (*fields[i] != NULL)
            *fields[i] = g_string_chunk_insert(texts, *fields[i]);
}

static void on_answer(AjAnswer answer, gpointer data)
{
    g_autofree AjPending *pending = data;

    if (!answer.allowed)
        aj_decide_record(pending->decider, &pending->action, answer);
    if (pending->handle != NULL) {
        *pending->handle = NULL;
        pending->done(&pending->action, answer, pending->data);
    }
    g_string_chunk_free(pending->texts);
}

void aj_decide(AjDecider *decider, const AjAction *action, AjDecided done, gpointer data,
               AjPending **pending)
{
    g_autofree char *cure = make_cure(action);
    AjAction copy = *action;
    AjQuery query = make_query(action);
    AjAnswer answer;

    copy.cure = cure;
    if (aj_decide_now(decider, &copy, &answer)) {
        done(&copy, answer, data);
        return;
    }

    GStringChunk *texts = g_string_chunk_new(256);
    copy_texts(&copy, texts);
    *pending = g_new(AjPending, 1);
    **pending = (AjPending){ decider, copy, texts, done, data, pending };
    aj_questions_ask(decider->questions, &query, on_answer, *pending);
}

void aj_pending_cancel(AjPending **pending)
{
    if (*pending != NULL)
        (*pending)->handle = NULL;
    *pending = NULL;
}

AjDecider *aj_decider_new(const AjRunContext *run, const char *prompt_program, AjRefusals *refusals)
{
    AjDecider *decider = g_new(AjDecider, 1);

    *decider = (AjDecider){ .run = run, .summary = aj_summary_new(), .refusals = refusals };
    decider->outdated = aj_outdated_new(decider->summary);
    decider->questions = aj_questions_new(run, prompt_program, decider->summary);
    return decider;
}

gboolean aj_decider_open_log(AjDecider *decider, const AjStartEvent *start, GError **error)
{
    int fd = aj_run_create_log(decider->run->store, decider->run->id, error);

    decider->audit = fd < 0 ? NULL : aj_audit_start(fd, start, error);
    if (decider->audit != NULL)
        aj_summary_store(decider->summary,
                         aj_stored_summary_open(decider->run->store, start->project, start->run));
    return decider->audit != NULL;
}

void aj_decider_finish(AjDecider *decider, int status, gboolean quiet)
{
    g_autoptr(GError) error = NULL;

    aj_outdated_check_answers(decider->outdated, decider->questions);
    aj_questions_free(decider->questions);
    if (!quiet)
        aj_summary_withdraw_told(decider->summary, decider->run->store,
                                 aj_decider_policy(decider)->context->repository);
    if (decider->audit != NULL && !aj_audit_finish(decider->audit, status, &error))
        aj_summary_add_warning(decider->summary, "%s", error->message);
    aj_summary_print(decider->summary, decider->run->id, quiet);

    g_clear_pointer(&decider->audit, aj_audit_free);
    aj_outdated_free(decider->outdated);
    aj_summary_free(decider->summary);
    g_free(decider);
}
