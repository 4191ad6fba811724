#include "decide/grants.h"

#include "common/error.h"
#include "decide/outdated.h"
#include "plan/change.h"
#include "policy/change.h"
#include "store/kept.h"

/* Both members are NULL for the start's, which belong to the caller. */
typedef struct {
    AjPolicy *policy;
    const AjPlan *plan;
} Version;

struct AjGrants {
    AjRunContext *run;
    AjDecider *decider;
    AjGrantHooks hooks;
    Version current;
};

static void version_clear(Version *version)
{
    aj_plan_free(g_steal_pointer(&version->plan));
    g_clear_pointer(&version->policy, aj_policy_free);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Version, version_clear)

static gboolean check_winners(const AjPolicy *policy, const GPtrArray *rules, GError **error)
{
    for (guint i = 0; i < rules->len; i++) {
        const AjRule *winner = aj_policy_find_rival(policy, rules->pdata[i]);
        g_autofree char *description = aj_rule_describe(winner);

        if (winner->overrides)
            return aj_fail(error, "this jail was started with %s; start it without that",
                           description);
    }
    return TRUE;
}

static gboolean plan_grant(const AjGrants *grants, const GPtrArray *rules,
                           const AjGrantTerms *terms, Version *next, GError **error)
{
    const AjPlan *plan = grants->run->plan;

    return (next->policy = aj_policy_change(plan->policy, rules, NULL, error)) != NULL &&
           check_winners(next->policy, rules, error) &&
           (next->plan = aj_plan_change(plan, next->policy, error)) != NULL &&
           (terms->check == NULL || terms->check(next->plan, terms->data, error));
}

/* On success `next` holds the version that was replaced. */
static gboolean switch_to(AjGrants *grants, Version *next, GError **error)
{
    const AjPlan *old = grants->run->plan;
    g_autoptr(GError) failure = NULL;

    grants->run->plan = next->plan;
    if (grants->hooks.follow(grants->hooks.data, old, error)) {
        Version replaced = grants->current;

        grants->current = *next;
        *next = replaced;
        return TRUE;
    }

    grants->run->plan = old;
    if (!grants->hooks.follow(grants->hooks.data, next->plan, &failure)) {
        aj_summary_add_warning(grants->decider->summary,
                               "the jail was ended, since a failed grant could not be undone: %s",
                               failure->message);
        grants->hooks.end_jail(grants->hooks.data);
    }
    return FALSE;
}

static void record(const AjGrants *grants, const char *event, const AjRule *rule, const char *by)
{
    g_autofree char *option = aj_rule_format_option(rule);

    aj_audit_record_each(grants->decider->audit, &(AjEvent){ event, option, .answered_by = by });
}

gboolean aj_grants_try(const AjGrants *grants, const GPtrArray *rules, const AjGrantTerms *terms,
                       GError **error)
{
    g_auto(Version) next = { 0 };

    return plan_grant(grants, rules, terms, &next, error);
}

gboolean aj_grants_add(AjGrants *grants, const GPtrArray *rules, const AjGrantTerms *terms,
                       GError **error)
{
    const AjRunContext *run = grants->run;
    g_auto(Version) next = { 0 };

    if (!plan_grant(grants, rules, terms, &next, error) || !switch_to(grants, &next, error))
        return FALSE;

    aj_questions_reread(grants->decider->questions);
    for (guint i = 0; i < rules->len; i++) {
        g_autoptr(GError) failure = NULL;

        record(grants, "grant", rules->pdata[i], terms->by);
        aj_outdated_note_grant(grants->decider->outdated, rules->pdata[i], run->plan->policy);
        if (terms->always && !aj_kept_remember(run->store, run->plan->policy->context,
                                               AJ_LAYER_GRANTS, rules->pdata[i], &failure))
            aj_summary_add_warning(grants->decider->summary, "a grant held for this run only: %s",
                                   failure->message);
    }
    return TRUE;
}

static gboolean fail_not_granted(const AjPolicy *policy, const AjRule *rule, GError **error)
{
    const AjRule *rival = aj_policy_find_rival(policy, rule);
    g_autofree char *option = aj_rule_format_option(rule);
    g_autofree char *origin = rival == NULL ? NULL : aj_rule_describe(rival);

    if (rival != NULL)
        g_set_error(error, AJ_ERROR, ESRCH, "%s was not granted; the jail has %s", option, origin);
    else
        g_set_error(error, AJ_ERROR, ESRCH, "%s was not granted; see agentjail log", option);
    return FALSE;
}

static guint count_rules(const AjPolicy *policy, AjSection section)
{
    return policy->loaded->len + policy->granted->len + policy->answers[section]->len;
}

gboolean aj_grants_revoke(AjGrants *grants, const AjRule *rule, GError **error)
{
    const AjPlan *plan = grants->run->plan;
    g_autoptr(GPtrArray) rules = g_ptr_array_new();
    g_auto(Version) next = { 0 };

    g_ptr_array_add(rules, (gpointer)rule);
    next.policy = aj_policy_change(plan->policy, NULL, rules, error);
    if (next.policy == NULL || (next.plan = aj_plan_change(plan, next.policy, error)) == NULL)
        return FALSE;
    if (!aj_questions_forget(grants->decider->questions, rule) &&
        !grants->hooks.is_in_use(grants->hooks.data, rule) &&
        count_rules(next.policy, rule->section) == count_rules(plan->policy, rule->section))
        return fail_not_granted(plan->policy, rule, error);

    grants->run->revoked = rule;
    gboolean is_done = switch_to(grants, &next, error);
    grants->run->revoked = NULL;
    if (is_done)
        record(grants, "revoke", rule, "cli");
    return is_done;
}

AjGrants *aj_grants_new(AjRunContext *run, AjDecider *decider, const AjGrantHooks *hooks)
{
    AjGrants *grants = g_new(AjGrants, 1);

    *grants = (AjGrants){ .run = run, .decider = decider, .hooks = *hooks };
    return grants;
}

void aj_grants_free(AjGrants *grants)
{
    grants->run->plan = grants->run->plan->start;
    version_clear(&grants->current);
    g_free(grants);
}
