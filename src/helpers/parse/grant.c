/* Reads a rule that a jail asks for, and spells it in the one way that agentjail itself does. */
#include "helpers/parse/parsers.h"
#include "policy/change.h"

GStrv aj_parse_grant(const GString *input, char **arguments)
{
    const AjContext context = { .home = "/", .project = "/", .directory = "/" };
    AjSection section;

    if (g_strv_length(arguments) != 2 || !g_utf8_validate(input->str, -1, NULL) ||
        !g_utf8_validate(arguments[1], -1, NULL) || !aj_section_parse(arguments[0], &section, NULL))
        return NULL;

    g_autoptr(AjRule) rule = aj_read_grant(section, input->str, arguments[1], &context, NULL);
    g_autofree char *value = rule == NULL ? NULL : aj_rule_format_value(rule);
    return rule == NULL ? NULL : AJ_ANSWER(rule->subject, value);
}
