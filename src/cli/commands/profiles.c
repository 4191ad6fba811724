#include <stdio.h>

#include "cli/commands.h"
#include "cli/invocation.h"
#include "cli/profile_word.h"
#include "cli/table.h"
#include "common/error.h"
#include "common/json.h"
#include "common/text.h"
#include "policy/decode.h"
#include "policy/reader.h"
#include "policy/source.h"

static const char *find_value(const GPtrArray *rules, AjSetting setting)
{
    const AjRule *rule = rules == NULL ? NULL : aj_rules_find_setting(rules, setting);

    return rule == NULL ? NULL : rule->value;
}

/* A broken profile is listed with its error, and does not hide the others. */
static void list_one(const char *name, const AjContext *context, AjTable *table)
{
    g_autoptr(GError) broken = NULL;
    g_autoptr(AjSource) source = aj_source_find(name, NULL, context, &broken);
    g_autoptr(GPtrArray) rules =
        source == NULL ? NULL
                       : aj_read_profile(source->text->str, source->text->len, source->label,
                                         AJ_LAYER_PROFILES, context, &broken);
    const char *description = find_value(rules, AJ_SETTING_DESCRIPTION);
    g_autofree char *alias = aj_profile_word_alias(name, context);
    g_autofree char *names = g_strjoin(", ", name, alias, NULL);

    if (table != NULL) {
        aj_table_add(
            table, { names, AJ_STYLE_STRONG },
            { source != NULL && source->path == NULL ? "built-in" : "yours", AJ_STYLE_FAINT },
            { broken != NULL ? broken->message : description,
              broken != NULL ? AJ_STYLE_BAD : AJ_STYLE_PLAIN });
        return;
    }

    g_autoptr(GString) json = g_string_new(NULL);
    aj_json_open(json, NULL, '{');
    aj_json_string(json, "name", name);
    aj_json_string(json, "alias", alias);
    aj_json_string(json, "file", source == NULL ? NULL : source->label);
    aj_json_string(json, "description", description);
    aj_json_string(json, "command", find_value(rules, AJ_SETTING_COMMAND));
    aj_json_string(json, "error", broken == NULL ? NULL : broken->message);
    aj_json_close(json, '}');
    puts(json->str);
}

static void list_all(const AjContext *context, gboolean as_json)
{
    g_auto(GStrv) names = aj_source_names(context);
    AjTable *table = aj_table_new();

    for (char **name = names; *name != NULL; name++)
        list_one(*name, context, as_json ? NULL : table);
    aj_table_finish(table);
}

static gboolean print_one(const char *word, const AjContext *context, gboolean as_json,
                          GError **error)
{
    const char *name = aj_source_resolve_name(word, context, error);
    g_autoptr(AjSource) source = name == NULL ? NULL : aj_source_find(name, NULL, context, error);
    g_auto(GStrv) lines =
        source == NULL ? NULL : aj_decode_lines(source->text->str, source->text->len, error);

    if (lines == NULL)
        return FALSE;
    if (!as_json) {
        for (char **line = lines; *line != NULL; line++)
            aj_print("%s", g_strdelimit(*line, "\t", ' '));
        return TRUE;
    }

    g_autoptr(GString) json = g_string_new(NULL);
    g_autofree char *text = g_strjoinv("\n", lines);
    aj_json_open(json, NULL, '{');
    aj_json_string(json, "name", name);
    aj_json_string(json, "file", source->label);
    aj_json_string(json, "text", text);
    aj_json_close(json, '}');
    puts(json->str);
    return TRUE;
}

int aj_cli_profiles(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };

    if (!aj_invocation_init(&invocation, arguments, error))
        return AJ_EXIT_FAILED;
    if (arguments->words->len == 0)
        list_all(&invocation.context, arguments->json);
    else if (!print_one(arguments->words->pdata[0], &invocation.context, arguments->json, error))
        return AJ_EXIT_FAILED;
    return 0;
}
