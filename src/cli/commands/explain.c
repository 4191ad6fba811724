#include <stdio.h>

#include "cli/commands.h"
#include "cli/rule_json.h"
#include "cli/table.h"
#include "cli/view.h"
#include "common/error.h"
#include "common/json.h"

/* Rules that no profile could hold are printed as comments, so the output is a valid profile. */
static void add_rules(AjTable *table, const GPtrArray *rules, gboolean as_comment, const char *note)
{
    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];
        g_autofree char *subject = aj_rule_format_subject(rule);
        g_autofree char *value = aj_rule_format_value(rule);
        g_autofree char *line = g_strconcat(as_comment ? "# " : "", subject, " = ", value, NULL);
        g_autofree char *origin = aj_origin_format(&rule->origin);
        g_autofree char *comment = g_strconcat("# ", note, origin, NULL);

        aj_table_add(table, { line, aj_style_for_verdict(aj_verdict_name(rule->verdict)) },
                     { comment, AJ_STYLE_FAINT });
    }
}

static void add_limit_methods(AjTable *table, const AjView *view)
{
    for (AjLimitKind kind = 0; kind < AJ_LIMIT_COUNT; kind++) {
        g_autofree char *line = g_strdup_printf("# %s is held by: %s", aj_limit_name(kind),
                                                aj_limit_method_name(view->method[kind]));

        if (view->method[kind] != AJ_METHOD_NONE)
            aj_table_add(table, { line, AJ_STYLE_FAINT });
    }
}

static void add_secrets(AjTable *table, const GArray *secrets)
{
    for (guint i = 0; i < secrets->len; i++) {
        const AjViewSecret *secret = &g_array_index(secrets, AjViewSecret, i);
        const char *source = secret->command != NULL ? secret->command
                             : secret->file != NULL  ? secret->file
                                                     : "your environment";
        g_autofree char *line =
            secret->hosts == NULL
                ? g_strdup_printf("# %s is skipped, since it has no value", secret->name)
                : g_strdup_printf("# %s is a placeholder; its value comes from %s and may go to %s",
                                  secret->name, source,
                                  *secret->hosts != '\0' ? secret->hosts : "no host");

        aj_table_add(table, { line, AJ_STYLE_FAINT });
    }
}

static void add_implied(AjTable *table, const AjView *view, AjSection section)
{
    g_autoptr(GPtrArray) rules = g_ptr_array_new();

    for (guint i = 0; i < view->implied->len; i++)
        if (((const AjRule *)view->implied->pdata[i])->section == section)
            g_ptr_array_add(rules, view->implied->pdata[i]);
    add_rules(table, rules, TRUE, "");
}

static void print_comment(const char *start, const char *rest, AjStyle style)
{
    aj_print_row({ start, style }, { rest, style });
}

static void print_text(const AjView *view)
{
    const AjPolicy *policy = view->policy;
    AjTable *table = aj_table_new();

    print_comment("# The project is", policy->context->project, AJ_STYLE_FAINT);
    if (aj_policy_number(policy, AJ_SETTING_NETWORK) == AJ_NETWORK_HOST)
        print_comment(
            "# A weaker jail:", "the host's network is open, and [network] is not enforced.",
            AJ_STYLE_UNSURE);
    for (guint i = 0; i < view->warnings->len; i++)
        print_comment("# Warning:", view->warnings->pdata[i], AJ_STYLE_UNSURE);

    for (AjSection section = 0; section < AJ_SECTION_COUNT; section++) {
        g_autofree char *header = g_strdup_printf("[%s]", aj_section_name(section));

        if (policy->rules[section]->len + policy->answers[section]->len == 0 &&
            (section != AJ_SECTION_SECRETS || view->secrets->len == 0))
            continue;
        aj_table_add(table, AJ_PLAIN(""));
        aj_table_add(table, { header, AJ_STYLE_STRONG });
        add_rules(table, policy->rules[section], FALSE, "");
        add_rules(table, policy->answers[section], TRUE, "remembered, in place of an ask: ");
        add_implied(table, view, section);
        if (section == AJ_SECTION_SECRETS)
            add_secrets(table, view->secrets);
        if (section == AJ_SECTION_LIMITS)
            add_limit_methods(table, view);
    }
    aj_table_finish(table);
}

static void append_rules(GString *json, const GPtrArray *rules)
{
    for (guint i = 0; i < rules->len; i++)
        aj_rule_to_json(json, NULL, rules->pdata[i]);
}

static void append_secret(GString *json, const AjViewSecret *secret)
{
    const char *source = secret->command != NULL ? "command"
                         : secret->file != NULL  ? "file"
                                                 : "environment";
    g_auto(GStrv) hosts = g_strsplit(secret->hosts != NULL ? secret->hosts : "", ", ", -1);

    aj_json_open(json, NULL, '{');
    aj_json_string(json, "name", secret->name);
    aj_json_string(json, "source", secret->hosts != NULL ? source : "none");
    aj_json_string(json, "command", secret->command);
    aj_json_string(json, "file", secret->file);
    aj_json_open(json, "hosts", '[');
    for (char **host = hosts; *host != NULL; host++)
        aj_json_string(json, NULL, *host);
    aj_json_close(json, ']');
    aj_json_close(json, '}');
}

static void print_json(const AjView *view)
{
    g_autoptr(GString) json = g_string_new(NULL);

    aj_json_open(json, NULL, '{');
    aj_json_string(json, "project", view->policy->context->project);
    aj_json_string(json, "program", view->program);

    aj_json_open(json, "rules", '[');
    for (AjSection section = 0; section < AJ_SECTION_COUNT; section++)
        append_rules(json, view->policy->rules[section]);
    append_rules(json, view->implied);
    aj_json_close(json, ']');

    aj_json_open(json, "answers", '[');
    for (AjSection section = 0; section < AJ_SECTION_COUNT; section++)
        append_rules(json, view->policy->answers[section]);
    aj_json_close(json, ']');

    aj_json_open(json, "secrets", '[');
    for (guint i = 0; i < view->secrets->len; i++)
        append_secret(json, &g_array_index(view->secrets, AjViewSecret, i));
    aj_json_close(json, ']');

    aj_json_open(json, "limits", '{');
    for (AjLimitKind kind = 0; kind < AJ_LIMIT_COUNT; kind++)
        aj_json_string(json, aj_limit_name(kind), aj_limit_method_name(view->method[kind]));
    aj_json_close(json, '}');
    aj_json_open(json, "warnings", '[');
    for (guint i = 0; i < view->warnings->len; i++)
        aj_json_string(json, NULL, view->warnings->pdata[i]);
    aj_json_close(json, ']');
    aj_json_close(json, '}');
    puts(json->str);
}

int aj_cli_explain(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };
    g_autoptr(AjView) view =
        aj_view_open(&invocation, arguments, aj_arguments_word(arguments), error);

    if (view == NULL)
        return AJ_EXIT_FAILED;
    if (arguments->json)
        print_json(view);
    else
        print_text(view);
    return 0;
}
