#include "decide/remembered.h"

#include <stdint.h>

#include "common/text.h"
#include "common/tree.h"
#include "policy/change.h"
#include "store/kept.h"

char *aj_remembered_stamp(const AjRunContext *run)
{
    const AjContext *context = run->plan->policy->context;
    const char *paths[] = { context->answers_file, context->grants_file,
                            context->common_answers_file };
    GString *stamp = g_string_new(NULL);
    struct stat status;

    for (gsize i = 0; i < G_N_ELEMENTS(paths); i++)
        if (paths[i] != NULL && stat(paths[i], &status) == 0)
            g_string_append_printf(stamp, "%zu %ju %" G_GINT64_FORMAT " ", i,
                                   (uintmax_t)status.st_ino, aj_nanoseconds(&status.st_ctim));
    return g_string_free(stamp, FALSE);
}

static GPtrArray *read_layer(const AjRunContext *run, const char *repository, AjLayer layer)
{
    const AjContext *context = run->plan->policy->context;
    GPtrArray *rules = aj_kept_read(run->store, context, repository, layer, NULL);

    return rules != NULL ? rules : g_ptr_array_new();
}

void aj_remembered_read(const AjRunContext *run, AjRememberedFound found, gpointer data)
{
    const char *repository = run->plan->policy->context->repository;
    g_autoptr(GPtrArray) common = read_layer(run, NULL, AJ_LAYER_ANSWERS);
    g_autoptr(GPtrArray) own = read_layer(run, repository, AJ_LAYER_ANSWERS);
    g_autoptr(GPtrArray) grants = read_layer(run, repository, AJ_LAYER_GRANTS);
    g_autoptr(GPtrArray) answers = g_ptr_array_new();

    g_ptr_array_extend(answers, common, NULL, NULL);
    g_ptr_array_extend(answers, own, NULL, NULL);
    for (guint i = 0; i < answers->len; i++) {
        const AjRule *rule = answers->pdata[i];

        if (!g_ptr_array_find_with_equal_func(run->plan->start->policy->answers[rule->section],
                                              rule, (GEqualFunc)aj_rule_equal, NULL))
            found(&(AjQuery){ rule->section, .subject = rule->subject },
                  rule->verdict != AJ_VERDICT_DENY, data);
    }
    for (guint i = 0; i < grants->len; i++) {
        const AjRule *rule = grants->pdata[i];
        const AjRule *rival = aj_policy_find_rival(run->plan->policy, rule);
        g_autofree char *option = aj_rule_format_option(rule);
        g_autofree char *subject = aj_text_escape(option);

        /* At a start, an option beats a kept grant. */
        if (rival == NULL || rival->origin.layer < AJ_LAYER_GRANTS)
            found(&(AjQuery){ rule->section, subject, .is_grant = TRUE }, TRUE, data);
    }
}

gboolean aj_remembered_is_common(const AjPolicy *policy, const AjQuery *query)
{
    if (query->section != AJ_SECTION_NETWORK || query->is_grant)
        return FALSE;

    g_auto(GStrv) hosts = aj_setting_split(aj_policy_setting(policy, AJ_SETTING_ASK_ONCE));
    g_autofree char *host = g_strndup(query->subject, strcspn(query->subject, ":"));

    return g_strv_contains((const char *const *)hosts, host);
}

gboolean aj_remembered_add(const AjRunContext *run, const AjRule *line, GError **error)
{
    AjContext context = *run->plan->policy->context;

    if (aj_remembered_is_common(run->plan->policy,
                                &(AjQuery){ line->section, .subject = line->subject }))
        context.repository = NULL;
    return aj_kept_remember(run->store, &context, AJ_LAYER_ANSWERS, line, error);
}
