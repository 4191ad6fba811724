#include "policy/reader.h"

#include "common/error.h"
#include "common/text.h"
#include "policy/clipboard.h"
#include "policy/decode.h"
#include "policy/expand.h"
#include "policy/http.h"
#include "policy/line.h"
#include "policy/link.h"
#include "policy/logins.h"
#include "policy/ports.h"
#include "policy/secrets.h"
#include "policy/settings.h"
#include "policy/signing.h"
#include "policy/syscall_table.h"

enum {
    MOST_VERDICTS = 10,
};

static const AjVerdict verdicts_by_section[AJ_SECTION_COUNT][MOST_VERDICTS + 1] = {
    [AJ_SECTION_FILESYSTEM] = { AJ_VERDICT_READ, AJ_VERDICT_WRITE, AJ_VERDICT_HIDE, AJ_VERDICT_COPY,
                                AJ_VERDICT_PROTECT, AJ_VERDICT_WATCH, AJ_VERDICT_PRIVATE,
                                AJ_VERDICT_SYNC, AJ_VERDICT_REDACT, AJ_VERDICT_LOGIN },
    [AJ_SECTION_NETWORK] = { AJ_VERDICT_ALLOW, AJ_VERDICT_ALLOW_PRIVATE, AJ_VERDICT_ASK,
                             AJ_VERDICT_DENY },
    [AJ_SECTION_ENVIRONMENT] = { AJ_VERDICT_PASS, AJ_VERDICT_DROP, AJ_VERDICT_SET },
    [AJ_SECTION_COMMANDS] = { AJ_VERDICT_ALLOW, AJ_VERDICT_ASK, AJ_VERDICT_DENY },
    [AJ_SECTION_HTTP] = { AJ_VERDICT_ALLOW, AJ_VERDICT_ASK, AJ_VERDICT_DENY },
    [AJ_SECTION_PORTS] = { AJ_VERDICT_PUBLISH, AJ_VERDICT_ASK, AJ_VERDICT_DENY },
    [AJ_SECTION_SERVICES] = { AJ_VERDICT_ALLOW, AJ_VERDICT_ASK, AJ_VERDICT_DENY },
    [AJ_SECTION_SYSCALLS] = { AJ_VERDICT_ALLOW, AJ_VERDICT_DENY },
};

static gboolean read_verdict(const char *text, AjRule *rule, GError **error)
{
    const AjVerdict *verdicts = verdicts_by_section[rule->section];
    const char *names[MOST_VERDICTS + 1] = { NULL };
    const char *rest;
    g_autofree char *first = aj_line_first_word(text, &rest);
    g_autofree char *words = aj_line_normalize_words(text);

    if (rule->section == AJ_SECTION_ENVIRONMENT && g_ascii_strcasecmp(first, "set") == 0) {
        rule->verdict = AJ_VERDICT_SET;
        rule->value = aj_line_unquote(rest);
        return TRUE;
    }

    for (gsize i = 0; verdicts[i] != AJ_VERDICT_NONE; i++) {
        rule->verdict = verdicts[i];
        names[i] = aj_verdict_name(verdicts[i]);
        if (strcmp(names[i], words) == 0)
            return TRUE;
    }

    g_autofree char *choices = g_strjoinv(", ", (char **)names);
    if (*words == '\0')
        return aj_fail(error, "there is no verdict after the '='; write one of: %s", choices);
    if (rule->section == AJ_SECTION_ENVIRONMENT)
        return aj_fail(error,
                       "unknown verdict '%.80s'; did you mean '%s'? (for a value, write "
                       "NAME = set VALUE)",
                       text, aj_text_nearest(words, names));
    return aj_fail(error, "unknown verdict '%.80s'; did you mean '%s'? ([%s] takes: %s)", text,
                   aj_text_nearest(words, names), aj_section_name(rule->section), choices);
}

static gboolean read_path(const char *text, const AjContext *context, AjRule *rule, GError **error)
{
    if (rule->origin.line == 0)
        return aj_expand_path(text, context->directory, context, AJ_EXPAND_KEEP_UNSET,
                              &rule->subject, error);
    return aj_expand_path(text, context->project, context, 0, &rule->subject, error);
}

static gboolean read_destination(const char *text, const AjContext *context, AjRule *rule,
                                 GError **error)
{
    g_autofree char *expanded = NULL;

    if (!aj_expand(text, context, rule->origin.line == 0 ? AJ_EXPAND_KEEP_UNSET : 0, &expanded,
                   error))
        return FALSE;
    if (expanded == NULL)
        return TRUE;

    /* A variable may hold a base URL with a path, which the rule's author cannot remove. */
    gboolean variable = *text == '$' && strchr(text, '/') == NULL;
    if (!aj_destination_parse(expanded, variable, &rule->destination, error)) {
        if (variable)
            g_prefix_error(error, "in %s: ", text);
        return FALSE;
    }
    rule->subject = aj_destination_format(&rule->destination);
    /* `localhost = ask` covers every port. `localhost = allow` opens only 443 and 80. */
    if (rule->verdict == AJ_VERDICT_ASK && strcmp(rule->subject, "localhost") == 0)
        rule->destination.port = AJ_PORT_ANY;
    return TRUE;
}

static gboolean read_variable(const char *text, AjRule *rule, GError **error)
{
    if (text[strspn(text, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_*.-@:")] != '\0')
        return aj_fail(
            error, "'%.80s' is not a variable's name; write one NAME or PREFIX_* to a rule", text);
    if (rule->verdict == AJ_VERDICT_SET && strchr(text, '*') != NULL)
        return aj_fail(error, "a pattern cannot be set; name one variable");
    if (strcmp(text, "AGENTJAIL") == 0)
        return aj_fail(error, "AGENTJAIL always holds the run's id; choose another name");
    rule->subject = g_strdup(text);
    return TRUE;
}

static gboolean read_command(const char *text, AjRule *rule, GError **error)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();

    while (*text != '\0') {
        g_autofree char *word = aj_line_first_word(text, &text);

        if (*word == '\0')
            text = g_utf8_next_char(text);
        else
            g_strv_builder_add(words, word);
    }

    rule->words = g_strv_builder_end(words);
    if (rule->words[0] == NULL || strchr(rule->words[0], '/') != NULL)
        return aj_fail(error, "a command rule starts with a program's name, with no directory; "
                              "write it as in git push");
    for (char **word = rule->words; *word != NULL; word++)
        if ((word == rule->words || **word == '-') && strchr(*word, '*') != NULL &&
            strcmp(*word, "*") != 0)
            return aj_fail(error,
                           "'%.80s' cannot have a wildcard in it; name each program or option, or "
                           "write * alone",
                           *word);
    rule->subject = g_strjoinv(" ", rule->words);
    return TRUE;
}

static gboolean read_service(const char *text, AjRule *rule, GError **error)
{
    g_autofree char *words = aj_line_normalize_words(text);
    const char *host;
    g_autofree char *service = aj_line_first_word(words, &host);

    if (aj_signing_is_subject(text)) {
        rule->subject = aj_signing_read_subject(text, error);
        return rule->subject != NULL;
    }
    if (strcmp(service, "browser") != 0 && strcmp(words, AJ_CLIPBOARD_SERVICE) != 0)
        return aj_fail(error, "unknown service '%.80s'; write browser, clipboard or ssh-agent",
                       words);
    if (*host != '\0' && !aj_browser_link_is_subject(host + 1))
        return aj_fail(
            error,
            "'%.80s' is not one host in its plainest spelling; write it as in browser example.org",
            host + 1);

    rule->subject = g_steal_pointer(&words);
    return TRUE;
}

static gboolean read_syscall(const char *text, AjRule *rule, GError **error)
{
    rule->subject = g_ascii_strdown(text, -1);

    const AjSyscallGroup *group = aj_syscall_group_find(rule->subject);
    if (group == NULL) {
        g_auto(GStrv) known = aj_syscall_subjects();

        return aj_fail(error, "unknown system call or group '%.80s'; did you mean '%s'?", text,
                       aj_text_nearest(text, (const char *const *)known));
    }
    if (group->fixed && (rule->verdict == AJ_VERDICT_ALLOW) != (group->refusal == 0))
        return aj_fail(error, "%s cannot be changed (%s); remove the rule", rule->subject,
                       group->reason);
    return TRUE;
}

static gboolean fill_rule(const char *subject, const char *value, const AjContext *context,
                          AjRule *rule, GError **error)
{
    g_autofree char *unquoted = aj_line_unquote(value);

    switch (rule->section) {
    case AJ_SECTION_FILESYSTEM:
        return read_verdict(unquoted, rule, error) && read_path(subject, context, rule, error);
    case AJ_SECTION_NETWORK:
        return read_verdict(unquoted, rule, error) &&
               read_destination(subject, context, rule, error);
    case AJ_SECTION_ENVIRONMENT:
        return read_verdict(unquoted, rule, error) && read_variable(subject, rule, error);
    case AJ_SECTION_COMMANDS:
        return read_verdict(unquoted, rule, error) && read_command(subject, rule, error);
    case AJ_SECTION_SECRETS:
        return aj_secret_read(subject, unquoted, context, rule, error);
    case AJ_SECTION_LOGINS:
        return aj_logins_read_rule(subject, unquoted, context, rule, error);
    case AJ_SECTION_HTTP:
        return read_verdict(unquoted, rule, error) && aj_http_read_subject(subject, rule, error);
    case AJ_SECTION_PORTS:
        return read_verdict(unquoted, rule, error) && aj_port_rule_read(subject, rule, error);
    case AJ_SECTION_SERVICES:
        return read_verdict(unquoted, rule, error) && read_service(subject, rule, error);
    case AJ_SECTION_SYSCALLS:
        return read_verdict(unquoted, rule, error) && read_syscall(subject, rule, error);
    default:
        return aj_setting_parse(subject, unquoted, rule, error);
    }
}

gboolean aj_read_rule(AjSection section, const char *subject, const char *value,
                      const AjOrigin *origin, const AjContext *context, AjRule **rule,
                      GError **error)
{
    g_autoptr(AjRule) read = g_new(AjRule, 1);

    *read = (AjRule){ .section = section, .origin = *origin };
    *rule = NULL;
    if (!fill_rule(subject, value, context, read, error))
        return FALSE;
    if (read->subject != NULL)
        *rule = g_steal_pointer(&read);
    return TRUE;
}

typedef struct {
    const AjContext *context;
    AjOrigin origin;
    AjSection section; /* AJ_SECTION_COUNT before the first header */
    GPtrArray *rules;
    GHashTable *by_subject;
} Reader;

static gboolean check_consistent(Reader *reader, const char *written, AjRule *rule, GError **error)
{
    if (aj_rule_is_setting(rule, AJ_SETTING_INCLUDE))
        return TRUE;

    /* Subjects are compared as written: two that only expand to the same text are no mistake. */
    g_autofree char *key =
        g_strconcat(aj_section_name(rule->section), " ",
                    strchr(written, '$') != NULL ? written : rule->subject, NULL);
    const AjRule *earlier = g_hash_table_lookup(reader->by_subject, key);

    if (earlier == NULL) {
        g_hash_table_insert(reader->by_subject, g_steal_pointer(&key), rule);
    } else if (earlier->verdict != rule->verdict || g_strcmp0(earlier->value, rule->value) != 0) {
        g_autofree char *before = aj_rule_format_value(earlier);

        return aj_fail(error, "line %u already says '%s' for %s; keep one of the two",
                       earlier->origin.line, before, written);
    }
    return TRUE;
}

static gboolean read_line(Reader *reader, const char *text, GError **error)
{
    g_auto(AjLine) line = { 0 };
    AjRule *rule;

    if (!aj_line_parse(text, &line, error))
        return FALSE;
    if (line.section != NULL)
        return aj_section_parse(line.section, &reader->section, error);
    if (line.subject == NULL)
        return TRUE;

    if (reader->section == AJ_SECTION_COUNT)
        return aj_fail(error, "this rule is in no section; put a header such as [filesystem] or "
                              "[network] above it");
    if (reader->rules->len == AJ_MAX_RULES)
        return aj_fail(error, "more than the limit of 10,000 rules; use globs and wildcards");
    if (!aj_read_rule(reader->section, line.subject, line.value, &reader->origin, reader->context,
                      &rule, error))
        return FALSE;
    if (rule == NULL)
        return TRUE;

    g_ptr_array_add(reader->rules, rule);
    return check_consistent(reader, line.subject, rule, error);
}

GPtrArray *aj_read_profile(const char *bytes, gsize length, const char *file, AjLayer layer,
                           const AjContext *context, GError **error)
{
    g_auto(GStrv) lines = aj_decode_lines(bytes, length, error);
    g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func((GDestroyNotify)aj_rule_free);
    g_autoptr(GHashTable) by_subject = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Reader reader = {
        context, { g_intern_string(file), 1, layer }, AJ_SECTION_COUNT, rules, by_subject,
    };

    for (char **line = lines; line != NULL; line++, reader.origin.line++) {
        if (*line == NULL)
            return g_steal_pointer(&rules);
        if (!read_line(&reader, *line, error))
            break;
    }
    g_prefix_error(error, "%s:%u: ", file, reader.origin.line);
    return NULL;
}
