#include "policy/change.h"

#include "common/error.h"
#include "common/text.h"
#include "policy/reader.h"

gboolean aj_rule_check_grantable(const AjRule *rule, GError **error)
{
    switch (rule->section) {
    case AJ_SECTION_FILESYSTEM:
        return rule->verdict == AJ_VERDICT_READ || rule->verdict == AJ_VERDICT_WRITE ||
               aj_fail(error,
                       "a path can be granted only to read or to write; put '%s' in a profile",
                       aj_verdict_name(rule->verdict));
    case AJ_SECTION_NETWORK:
    case AJ_SECTION_PORTS:
    case AJ_SECTION_SECRETS:
    case AJ_SECTION_HTTP:
    case AJ_SECTION_COMMANDS:
    case AJ_SECTION_SERVICES:
        return TRUE;
    default:
        return aj_fail(error, "[%s] is fixed when a jail starts; put the line in a profile",
                       aj_section_name(rule->section));
    }
}

gboolean aj_revoke_names(const AjRule *revoked, AjSection section, const char *subject)
{
    const char *rest =
        g_str_has_prefix(subject, revoked->subject) ? subject + strlen(revoked->subject) : NULL;

    return section == revoked->section && rest != NULL &&
           (*rest == '\0' || (*rest == ':' && section == AJ_SECTION_NETWORK));
}

gboolean aj_rule_is_revoked_by(const AjRule *rule, const AjRule *revoked)
{
    if (rule->origin.layer < AJ_LAYER_GRANTS ||
        (!aj_rule_has_same_key(rule, revoked) &&
         !aj_revoke_names(revoked, rule->section, rule->subject)))
        return FALSE;
    /* Whoever may not read a file may not write it either. A rule that restricts is no grant. */
    return rule->origin.layer == AJ_LAYER_ANSWERS || rule->verdict == revoked->verdict ||
           (revoked->verdict == AJ_VERDICT_READ && rule->verdict == AJ_VERDICT_WRITE) ||
           (revoked->verdict == AJ_VERDICT_ALLOW && rule->verdict == AJ_VERDICT_ALLOW_PRIVATE);
}

char *aj_rule_format_option(const AjRule *rule)
{
    g_autofree char *subject = aj_rule_format_subject(rule);
    g_autofree char *value = aj_rule_format_value(rule);
    g_autofree char *line =
        g_strdup_printf("%s.%s=%s", aj_section_name(rule->section), subject, value);
    gboolean has_own_option =
        rule->section == AJ_SECTION_FILESYSTEM || rule->verdict == AJ_VERDICT_PUBLISH ||
        (rule->section == AJ_SECTION_NETWORK && rule->verdict == AJ_VERDICT_ALLOW);
    g_autofree char *argument = aj_text_quote(has_own_option ? rule->subject : line);

    return g_strdup_printf("--%s %s", has_own_option ? value : "set", argument);
}

AjRule *aj_read_grant(AjSection section, const char *subject, const char *value,
                      const AjContext *context, GError **error)
{
    AjOrigin origin = { "grant", 0, AJ_LAYER_OPTIONS };
    g_autoptr(AjRule) rule = NULL;

    if (!aj_read_rule(section, subject, value, &origin, context, &rule, error))
        return NULL;
    g_assert(rule != NULL); /* Only a line of a file is ever skipped. */
    return aj_rule_check_grantable(rule, error) ? g_steal_pointer(&rule) : NULL;
}

/* A rule that was granted before is used again, so that granting and revoking it costs nothing. */
static const AjRule *adopt(AjPolicy *policy, const AjRule *rule, GError **error)
{
    g_autofree char *option = aj_rule_format_option(rule);
    g_autofree char *label = g_strconcat("grant ", option, NULL);
    g_autofree char *value = aj_rule_format_value(rule);
    const char *origin = g_intern_string(label);

    for (guint i = 0; i < policy->owned->len; i++)
        if (((const AjRule *)policy->owned->pdata[i])->origin.file == origin)
            return policy->owned->pdata[i];

    AjRule *copy = aj_read_grant(rule->section, rule->subject, value, policy->context, error);
    if (copy != NULL) {
        copy->origin.file = origin;
        g_ptr_array_add(policy->owned, copy);
    }
    return copy;
}

static void remove_each(GPtrArray *rules, gboolean (*matches)(const AjRule *, const AjRule *),
                        const AjRule *other)
{
    for (guint i = rules->len; i > 0; i--)
        if (matches(rules->pdata[i - 1], other))
            g_ptr_array_remove_index(rules, i - 1);
}

/* Between two options the stricter wins, but a grant is meant to replace what came before it. */
static gboolean is_replaced_by(const AjRule *rule, const AjRule *grant)
{
    return rule->origin.layer == AJ_LAYER_OPTIONS && !rule->overrides &&
           aj_rule_has_same_key(rule, grant);
}

static gboolean add_grant(AjPolicy *policy, const AjRule *rule, GError **error)
{
    const AjRule *grant = adopt(policy, rule, error);

    if (grant == NULL)
        return FALSE;
    if (policy->granted->len >= AJ_MAX_RULES)
        return aj_fail(error, "more than the limit of 10,000 grants; revoke some");
    g_ptr_array_remove(policy->granted, (gpointer)grant);
    g_ptr_array_add(policy->granted, (gpointer)grant);
    return TRUE;
}

static void pick_winners(AjPolicy *policy)
{
    g_autoptr(GPtrArray) rules = g_ptr_array_copy(policy->loaded, NULL, NULL);

    for (guint i = 0; i < policy->granted->len; i++) {
        remove_each(rules, is_replaced_by, policy->granted->pdata[i]);
        g_ptr_array_add(rules, policy->granted->pdata[i]);
    }
    aj_policy_pick_winners(policy, rules);
}

static AjPolicy *copy_without_winners(const AjPolicy *policy)
{
    AjPolicy *copy = aj_policy_new(policy->context);
    GPtrArray **shared[] = { &copy->owned, &copy->files, &copy->project_sources, &copy->problems };
    GPtrArray *sources[] = { policy->owned, policy->files, policy->project_sources,
                             policy->problems };

    for (gsize i = 0; i < G_N_ELEMENTS(shared); i++) {
        g_ptr_array_unref(*shared[i]);
        *shared[i] = g_ptr_array_ref(sources[i]);
    }
    g_ptr_array_extend(copy->loaded, policy->loaded, NULL, NULL);
    g_ptr_array_extend(copy->granted, policy->granted, NULL, NULL);
    for (AjSection section = 0; section < AJ_SECTION_COUNT; section++)
        g_ptr_array_extend(copy->answers[section], policy->answers[section], NULL, NULL);
    return copy;
}

AjPolicy *aj_policy_change(const AjPolicy *policy, const GPtrArray *granted,
                           const GPtrArray *revoked, GError **error)
{
    g_autoptr(AjPolicy) changed = copy_without_winners(policy);

    for (guint i = 0; revoked != NULL && i < revoked->len; i++) {
        const AjRule *rule = revoked->pdata[i];

        remove_each(changed->loaded, aj_rule_is_revoked_by, rule);
        remove_each(changed->granted, aj_rule_is_revoked_by, rule);
        remove_each(changed->answers[rule->section], aj_rule_is_revoked_by, rule);
    }
    for (guint i = 0; granted != NULL && i < granted->len; i++)
        if (!add_grant(changed, granted->pdata[i], error))
            return NULL;
    pick_winners(changed);
    return g_steal_pointer(&changed);
}

static gboolean lists_differ(const GPtrArray *a, const GPtrArray *b)
{
    return a->len != b->len ||
           (a->len > 0 && memcmp(a->pdata, b->pdata, a->len * sizeof *a->pdata) != 0);
}

gboolean aj_policy_differs(const AjPolicy *a, const AjPolicy *b, AjSection section)
{
    return lists_differ(a->rules[section], b->rules[section]) ||
           lists_differ(a->answers[section], b->answers[section]);
}

const AjRule *aj_policy_find_rival(const AjPolicy *policy, const AjRule *rule)
{
    const GPtrArray *rules = policy->rules[rule->section];

    for (guint i = 0; i < rules->len; i++)
        if (aj_rule_has_same_key(rules->pdata[i], rule))
            return rules->pdata[i];
    return NULL;
}
