#include "decide/remembered.h"

#include <stdint.h>

#include "common/text.h"
#include "common/tree.h"
#include "policy/change.h"
#include "store/kept.h"

char *aj_remembered_stamp(const AjRunContext *run)
{
    const AjContext *context = run->plan->policy->context;
    const char *paths[] = { context->answers_file, context->grants_file };
    GString *stamp = g_string_new(NULL);
    struct stat status;

    for (gsize i = 0; i < G_N_ELEMENTS(paths); i++)
        if (paths[i] != NULL && stat(paths[i], &status) == 0)
            g_string_append_printf(stamp, "%zu %ju %" G_GINT64_FORMAT " ", i,
                                   (uintmax_t)status.st_ino, aj_nanoseconds(&status.st_ctim));
    return g_string_free(stamp, FALSE);
}

static GPtrArray *read_layer(const AjRunContext *run, AjLayer layer)
{
    const AjContext *context = run->plan->policy->context;
    GPtrArray *rules = aj_kept_read(run->store, context, context->repository, layer, NULL);

    return rules != NULL ? rules : g_ptr_array_new();
}

void aj_remembered_read(const AjRunContext *run, AjRememberedFound found, gpointer data)
{
    g_autoptr(GPtrArray) answers = read_layer(run, AJ_LAYER_ANSWERS);
    g_autoptr(GPtrArray) grants = read_layer(run, AJ_LAYER_GRANTS);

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
