#include "cli/profile_word.h"

#include "cli/commands.h"
#include "common/error.h"
#include "common/text.h"
#include "policy/command_options.h"
#include "policy/source.h"

enum {
    LONGEST_QUOTATION = 100,
};

/* Returns the words as they would be typed. */
static char *join(const char *first, char **rest)
{
    g_autofree char *start = aj_text_quote(first);
    g_autoptr(GString) line = g_string_new(start);

    for (; *rest != NULL; rest++) {
        g_autofree char *quoted = aj_text_quote(*rest);

        g_string_append_printf(line, " %s", quoted);
    }
    return line->len <= LONGEST_QUOTATION ? g_strdup(line->str) : g_strconcat(start, " ...", NULL);
}

/* What came before the word. The options are not spelt out, since one may hold a secret. */
static char *format_start(const AjArguments *arguments)
{
    return g_strconcat("agentjail", arguments->subcommand != NULL ? " " : "",
                       arguments->subcommand ?: "", arguments->given->len > 0 ? " OPTION..." : "",
                       NULL);
}

static gboolean is_program(const char *word)
{
    g_autofree char *path = g_find_program_in_path(word);

    return path != NULL && !g_str_has_suffix(word, ".ini");
}

char *aj_profile_word_alias(const char *profile, const AjContext *context)
{
    g_autoptr(AjSource) source = aj_source_find(profile, NULL, context, NULL);
    g_autofree char *program = source == NULL ? NULL : aj_source_program(source, context);

    return program != NULL && strcmp(program, profile) != 0 && aj_command_find(program) == NULL &&
                   g_strcmp0(aj_source_resolve_name(program, context, NULL), profile) == 0
               ? g_steal_pointer(&program)
               : NULL;
}

static void fail_unknown(const char *word, const AjArguments *arguments, char **profiles,
                         const AjContext *context, GError **error)
{
    g_auto(GStrv) commands = aj_command_names();
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

    g_strv_builder_addv(builder, (const char **)profiles);
    g_strv_builder_addv(builder, (const char **)commands);
    for (; *profiles != NULL; profiles++) {
        g_autofree char *alias = aj_profile_word_alias(*profiles, context);

        if (alias != NULL)
            g_strv_builder_add(builder, alias);
    }

    g_auto(GStrv) known = g_strv_builder_end(builder);
    const char *meant = aj_text_find_misspelt(word, (const char *const *)known);
    g_autofree char *option = g_strconcat("--", word, NULL);
    g_autofree char *start = format_start(arguments);
    g_autofree char *line = join(word, arguments->rest);
    g_autofree char *cure =
        g_strdup_printf("use --: %s -- %s%s", start,
                        strchr(word, ' ') != NULL && !is_program(word) ? "sh -c " : "", line);

    if (is_program(word))
        aj_fail(error, "'%s' is a program, not a profile; to run it, %s", word, cure);
    else if (g_str_has_suffix(word, ".ini"))
        aj_fail(error, "there is no profile named '%s'; for a file, write ./%s", word, word);
    else if (aj_option_is_for(option, "run"))
        aj_fail(error, "'%s' is not a profile or a subcommand; did you mean %s?", word, option);
    else if (meant != NULL)
        aj_fail(error,
                "'%s' is not a profile or a subcommand; did you mean '%s'? (to run a command, %s)",
                word, meant, cure);
    else
        aj_fail(
            error,
            "'%s' is not a profile or a subcommand; see agentjail help, or to run a command, %s",
            word, cure);
}

const char *aj_profile_word_resolve(const char *word, const AjArguments *arguments,
                                    const AjContext *context, GError **error)
{
    const char *name = aj_source_resolve_name(word, context, error);
    g_auto(GStrv) profiles = aj_source_names(context);

    if (name == NULL ||
        (strchr(name, '/') != NULL ? !is_program(name)
                                   : g_strv_contains((const char *const *)profiles, name)))
        return name;
    fail_unknown(word, arguments, profiles, context, error);
    return NULL;
}

static gboolean is_operand(const char *word)
{
    return word != NULL && *word != '-';
}

gboolean aj_profile_word_check_command(const char *word, const char *profile,
                                       const AjArguments *arguments, const AjPolicy *policy,
                                       GError **error)
{
    const AjRule *command = aj_policy_setting(policy, AJ_SETTING_COMMAND);
    g_autofree char *start = format_start(arguments);
    g_auto(GStrv) words = NULL;

    if (command == NULL) {
        g_autofree char *line =
            is_program(word) ? join(word, arguments->rest) : g_strdup("COMMAND");

        return aj_fail(error, "the profile %s has no command; use --: %s -p %s -- %s", word, start,
                       word, line);
    }

    /* With a profile that runs "npm publish", "agentjail npm test" must not publish. */
    if (strcmp(word, profile) == 0 || !is_operand(*arguments->rest) ||
        !g_shell_parse_argv(command->value, NULL, &words, NULL) || !is_operand(words[1]))
        return TRUE;

    g_autofree char *typed = join(word, arguments->rest);
    g_autofree char *by_name = join(profile, arguments->rest);
    return aj_fail(error,
                   "the profile %s runs '%s'; for that, write: %s %s; to run what you have typed, "
                   "use --: %s -- %s",
                   profile, command->value, start, by_name, start, typed);
}

char *aj_profile_word_hint_at_options(const char *word, const AjArguments *arguments,
                                      const AjPolicy *policy)
{
    g_autoptr(GPtrArray) others = aj_command_options_list_others(policy, arguments->rest);

    for (guint i = 0; i < others->len; i++) {
        const char *argument = others->pdata[i];
        g_autofree char *name = g_strndup(argument, strcspn(argument, "="));

        /* Most programs have short options, --help and --version of their own. */
        if (g_str_has_prefix(name, "--") && aj_option_is_for(name, "run") &&
            !aj_option_is_for(name, "help"))
            return g_strdup_printf("%s went to the command, since it came after '%s'; agentjail's "
                                   "own options go first: agentjail %s ... %s",
                                   name, word, name, word);
    }
    return NULL;
}
