#include "decide/outdated.h"

#include "common/path.h"
#include "policy/change.h"
#include "policy/network.h"

typedef struct {
    int line;
    AjSection section;
    char *subject;
    char *rule_subject;
    gboolean was_asked;
    gboolean has_reason; /* something besides its rule refused it, such as its address */
} Refusal;

struct AjOutdated {
    AjSummary *summary;
    GArray *refusals; /* those that are still in the summary */
};

static void refusal_clear(gpointer data)
{
    Refusal *refusal = data;

    g_free(refusal->subject);
    g_free(refusal->rule_subject);
}

AjOutdated *aj_outdated_new(AjSummary *summary)
{
    AjOutdated outdated = { summary, g_array_new(FALSE, FALSE, sizeof(Refusal)) };

    g_array_set_clear_func(outdated.refusals, refusal_clear);
    return g_memdup2(&outdated, sizeof outdated);
}

void aj_outdated_free(AjOutdated *outdated)
{
    g_array_unref(outdated->refusals);
    g_free(outdated);
}

void aj_outdated_follow(AjOutdated *outdated, const AjAction *action, int line)
{
    Refusal refusal = {
        .line = line,
        .section = action->section,
        .subject = g_strdup(action->subject),
        .rule_subject = g_strdup(action->rule_subject ?: action->subject),
        .was_asked = action->rule != NULL && action->rule->verdict == AJ_VERDICT_ASK,
        .has_reason = action->section == AJ_SECTION_NETWORK && action->reason != NULL,
    };

    g_array_append_val(outdated->refusals, refusal);
}

static void withdraw_each(AjOutdated *outdated, gboolean (*is_allowed)(const Refusal *, gpointer),
                          gpointer data)
{
    for (guint i = outdated->refusals->len; i > 0; i--) {
        const Refusal *refusal = &g_array_index(outdated->refusals, Refusal, i - 1);

        if (is_allowed(refusal, data)) {
            aj_summary_withdraw(outdated->summary, refusal->line);
            g_array_remove_index_fast(outdated->refusals, i - 1);
        }
    }
}

/* A refused lookup has the host alone as its subject, and a connection has HOST:PORT. */
static gboolean is_same_action(const Refusal *refusal, gpointer data)
{
    const AjAction *action = data;

    /* A connection says nothing about a refused DNS record, or another address of its host. */
    return (refusal->was_asked || !refusal->has_reason) &&
           aj_revoke_names(&(AjRule){ refusal->section, .subject = refusal->subject },
                           action->section, action->subject);
}

void aj_outdated_note_yes(AjOutdated *outdated, const AjAction *action, AjAnswer answer)
{
    /* A yes to one `git push` says nothing about another that was refused. */
    gboolean is_once = answer.by != NULL && !answer.is_standing && !action->is_grant;

    if (action->section == AJ_SECTION_NETWORK || !is_once)
        withdraw_each(outdated, is_same_action, (gpointer)action);
}

static AjDecision judge_destination(const char *subject, const AjPolicy *policy)
{
    g_auto(AjDestination) destination = { 0 };

    if (!aj_destination_parse(subject, FALSE, &destination, NULL) ||
        (destination.kind != AJ_HOST_LOCALHOST && destination.kind != AJ_HOST_PREFIX &&
         destination.kind != AJ_HOST_NAME))
        return (AjDecision){ .verdict = AJ_VERDICT_DENY };
    if (destination.kind == AJ_HOST_NAME && destination.port == AJ_PORT_WEB)
        return aj_network_judge_lookup(policy, destination.name);
    return aj_network_judge_destination(policy, &destination, (guint16)destination.port);
}

static gboolean is_granted(const Refusal *refusal, gpointer data)
{
    const AjPolicy *policy = data;

    if (refusal->section == AJ_SECTION_NETWORK) {
        AjDecision decision = judge_destination(refusal->subject, policy);

        return decision.verdict == AJ_VERDICT_ALLOW &&
               g_ptr_array_find(policy->granted, decision.rule, NULL) &&
               (!refusal->has_reason || decision.rule->verdict == AJ_VERDICT_ALLOW_PRIVATE);
    }

    for (guint i = 0; i < policy->rules[refusal->section]->len; i++) {
        const AjRule *rule = policy->rules[refusal->section]->pdata[i];

        if (rule->verdict == AJ_VERDICT_ALLOW && strcmp(rule->subject, refusal->rule_subject) == 0)
            return g_ptr_array_find(policy->granted, rule, NULL);
    }
    return FALSE;
}

void aj_outdated_note_grant(AjOutdated *outdated, const AjRule *rule, const AjPolicy *policy)
{
    g_autofree char *option = aj_rule_format_option(rule);

    withdraw_each(outdated, is_granted, (gpointer)policy);
    aj_summary_withdraw_offering(outdated->summary, option);
    if (rule->section == AJ_SECTION_FILESYSTEM) {
        g_autofree char *to_read =
            g_strconcat("--read ", aj_path_shorten(rule->subject, policy->context->project), NULL);

        aj_summary_withdraw_offering(outdated->summary, to_read);
    }
}

static gboolean has_standing_yes(const Refusal *refusal, gpointer questions)
{
    AjQuery query = { refusal->section, refusal->rule_subject, .program = "" };
    AjAnswer answer;

    return refusal->was_asked && !refusal->has_reason &&
           aj_questions_answer_now(questions, &query, &answer) && answer.allowed;
}

void aj_outdated_check_answers(AjOutdated *outdated, AjQuestions *questions)
{
    withdraw_each(outdated, has_standing_yes, questions);
}
