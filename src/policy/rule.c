#include "policy/rule.h"

#include "common/error.h"
#include "common/text.h"

static const char *const section_names[] = {
    "profile", "jail",   "filesystem", "network",  "ports",    "environment", "commands",
    "secrets", "logins", "http",       "services", "syscalls", "limits",      NULL,
};

static const char *const verdict_names[] = {
    [AJ_VERDICT_NONE] = "",           [AJ_VERDICT_HIDE] = "hide",
    [AJ_VERDICT_PRIVATE] = "private", [AJ_VERDICT_PROTECT] = "protect",
    [AJ_VERDICT_READ] = "read",       [AJ_VERDICT_COPY] = "copy",
    [AJ_VERDICT_SYNC] = "sync",       [AJ_VERDICT_WRITE] = "write",
    [AJ_VERDICT_DENY] = "deny",       [AJ_VERDICT_ASK] = "ask",
    [AJ_VERDICT_ALLOW] = "allow",     [AJ_VERDICT_ALLOW_PRIVATE] = "allow private",
    [AJ_VERDICT_DROP] = "drop",       [AJ_VERDICT_SET] = "set",
    [AJ_VERDICT_PASS] = "pass",       [AJ_VERDICT_WATCH] = "watch",
    [AJ_VERDICT_PUBLISH] = "publish", [AJ_VERDICT_REDACT] = "redact",
    [AJ_VERDICT_LOGIN] = "login",
};

void aj_rule_free(AjRule *rule)
{
    g_free(rule->subject);
    g_free(rule->value);
    g_strfreev(rule->words);
    aj_destination_clear(&rule->destination);
    g_free(rule);
}

gboolean aj_rule_beats(const AjRule *rule, guint specificity, const AjRule *earlier,
                       guint earlier_specificity)
{
    if (earlier == NULL)
        return TRUE;
    if (rule->overrides != earlier->overrides)
        return rule->overrides;
    if (specificity != earlier_specificity)
        return specificity > earlier_specificity;
    if (rule->origin.layer != earlier->origin.layer)
        return rule->origin.layer > earlier->origin.layer;
    if (rule->verdict != earlier->verdict)
        return rule->verdict < earlier->verdict;
    return rule->number <= earlier->number;
}

/* A port of the jail is published once: --publish 3001:3000 replaces a profile's 3000. */
const char *aj_rule_key(const AjRule *rule)
{
    const char *colon = rule->section == AJ_SECTION_PORTS ? strchr(rule->subject, ':') : NULL;

    return colon != NULL ? colon + 1 : rule->subject;
}

gboolean aj_rule_has_same_key(const AjRule *a, const AjRule *b)
{
    return a->section == b->section && strcmp(aj_rule_key(a), aj_rule_key(b)) == 0;
}

gboolean aj_rule_equal(const AjRule *a, const AjRule *b)
{
    return a->section == b->section && strcmp(a->subject, b->subject) == 0 &&
           a->verdict == b->verdict && g_strcmp0(a->value, b->value) == 0;
}

static char *quote_if_needed(const char *text, const char *special)
{
    gsize length = strlen(text);

    if (length > 0 && strpbrk(text, special) == NULL && !g_ascii_isspace(text[0]) &&
        !g_ascii_isspace(text[length - 1]))
        return g_strdup(text);
    if (strchr(text, '"') == NULL)
        return g_strdup_printf("\"%s\"", text);
    return g_strdup_printf(strchr(text, '\'') == NULL ? "'%s'" : "“%s”", text);
}

char *aj_rule_format_subject(const AjRule *rule)
{
    return quote_if_needed(rule->subject, "=#;\"'“‘");
}

char *aj_rule_format_value(const AjRule *rule)
{
    if (rule->verdict == AJ_VERDICT_NONE)
        return quote_if_needed(rule->value, strchr("\"'", *rule->value) != NULL ? "\"'" : "#;");
    if (rule->verdict != AJ_VERDICT_SET)
        return g_strdup(aj_verdict_name(rule->verdict));

    g_autofree char *value = quote_if_needed(rule->value, "#;\"'“‘");
    return g_strconcat("set ", value, NULL);
}

char *aj_origin_format(const AjOrigin *origin)
{
    if (origin->line == 0)
        return g_strdup(origin->file);
    return g_strdup_printf("%s:%u", origin->file, origin->line);
}

char *aj_rule_describe(const AjRule *rule)
{
    g_autofree char *origin = aj_origin_format(&rule->origin);

    if (rule->origin.line == 0)
        return g_steal_pointer(&origin);

    g_autofree char *value = aj_rule_format_value(rule);
    return g_strdup_printf("%s = %s (%s)", rule->subject, value, origin);
}

const char *aj_verdict_name(AjVerdict verdict)
{
    return verdict_names[verdict];
}

const char *aj_section_name(AjSection section)
{
    return section_names[section];
}

gboolean aj_section_parse(const char *name, AjSection *section, GError **error)
{
    g_autofree char *lower = g_ascii_strdown(name, -1);

    for (*section = 0; *section < AJ_SECTION_COUNT; ++*section)
        if (strcmp(lower, section_names[*section]) == 0)
            return TRUE;
    return aj_fail(error, "unknown section [%s]; did you mean [%s]?", name,
                   aj_text_nearest(lower, section_names));
}

gboolean aj_rule_is_built_in(const AjRule *rule)
{
    return rule->origin.layer == AJ_LAYER_IMPLIED ||
           g_str_has_prefix(rule->origin.file, "built-in/");
}
