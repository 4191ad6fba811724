#include "policy/commands.h"

#include "common/error.h"
#include "common/text.h"

/* As the last word of an entry of checkpoints-before: only the operands are at risk. */
#define OPERANDS "FILES"

/* Options of git itself whose next word is a value, and so is not the subcommand. */
static const char *const git_options_with_value[] = {
    "-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source", NULL,
};

static gboolean is_any(const char *word)
{
    return strcmp(word, "*") == 0;
}

typedef gboolean (*OptionTest)(const char *argument, const char *option);

static gboolean is_option(const char *argument, const char *option)
{
    return g_str_has_prefix(argument, option) && strchr("=", argument[strlen(option)]) != NULL;
}

/* Also takes -rf for -r, and --rec for --recursive. A wrong guess costs only a checkpoint. */
static gboolean may_be_option(const char *argument, const char *option)
{
    if (is_option(argument, option))
        return TRUE;
    if (g_str_has_prefix(argument, "--"))
        return argument[2] != '\0' && g_str_has_prefix(option, argument);
    return *argument == '-' && strlen(option) == 2 && strchr(argument + 1, option[1]) != NULL;
}

static gboolean has_option(char **arguments, const char *option, OptionTest test)
{
    for (; *arguments != NULL; arguments++)
        if (test(*arguments, option))
            return TRUE;
    return FALSE;
}

char **aj_commands_skip_git_options(char **arguments)
{
    while (*arguments != NULL && **arguments == '-')
        arguments +=
            g_strv_contains(git_options_with_value, *arguments) && arguments[1] != NULL ? 2 : 1;
    return arguments;
}

static char **skip_git_options(const char *program, char **arguments)
{
    return strcmp(program, "git") == 0 ? aj_commands_skip_git_options(arguments) : arguments;
}

/* A word after an option may be its value or the subcommand, so both readings are tried. */
static gboolean match_words(char **words, char **rest, char **all, OptionTest test)
{
    gboolean may_be_value = FALSE;
    gboolean anywhere = FALSE;

    for (; *words != NULL && (**words == '-' || is_any(*words)); words++) {
        if (is_any(*words))
            anywhere = TRUE;
        else if (!has_option(all, *words, test))
            return FALSE;
    }
    if (*words == NULL)
        return TRUE;

    for (; *rest != NULL; rest++) {
        if (aj_text_fits(*words, *rest))
            return match_words(words + 1, rest + 1, all, test);
        if (**rest != '-' && **rest != '+' && !may_be_value && !anywhere)
            return FALSE;
        may_be_value = **rest == '-' && strchr(*rest, '=') == NULL;
    }
    return FALSE;
}

static gboolean names_program(const AjRule *rule, const char *program)
{
    return is_any(rule->words[0]) || strcmp(rule->words[0], program) == 0;
}

/* Returns a rule's specificity. A word with a wildcard counts half. */
static guint count_literal(const AjRule *rule)
{
    guint count = 0;

    for (char **word = rule == NULL ? NULL : rule->words; word != NULL && *word != NULL; word++)
        count += is_any(*word) ? 0 : strchr(*word, '*') != NULL ? 1 : 2;
    return count;
}

static const AjRule *find_winner(const GPtrArray *rules, const char *program, char **arguments)
{
    char **rest = skip_git_options(program, arguments);
    const AjRule *winner = NULL;

    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (names_program(rule, program) &&
            match_words(rule->words + 1, rest, arguments, is_option) &&
            aj_rule_beats(rule, count_literal(rule), winner, count_literal(winner)))
            winner = rule;
    }
    return winner;
}

gboolean aj_commands_concern(const AjPolicy *policy, const char *program)
{
    const GPtrArray *rules = policy->rules[AJ_SECTION_COMMANDS];

    for (guint i = 0; i < rules->len; i++)
        if (names_program(rules->pdata[i], program))
            return TRUE;
    return FALSE;
}

const AjRule *aj_commands_judge(const AjPolicy *policy, const char *program, char **arguments)
{
    const AjRule *rule = find_winner(policy->rules[AJ_SECTION_COMMANDS], program, arguments);

    if (rule == NULL || rule->verdict != AJ_VERDICT_ASK)
        return rule;

    const AjRule *answer = find_winner(policy->answers[AJ_SECTION_COMMANDS], program, arguments);
    return answer != NULL && count_literal(answer) >= count_literal(rule) ? answer : rule;
}

char *aj_commands_subject(const AjRule *rule, const char *program)
{
    if (!is_any(rule->words[0]))
        return g_strdup(rule->subject);

    /* The name is the jail's choice, and may end up as a line in the user's answers. */
    if (!g_ascii_isalnum(*program) || strlen(program) > 64 ||
        program[strspn(program, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._+-")] != '\0')
        return NULL;
    return g_strconcat(program, rule->subject + 1, NULL);
}

static GPtrArray *split_entries(const AjRule *setting)
{
    GPtrArray *entries = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    g_auto(GStrv) items = aj_setting_split(setting);

    for (char **item = items; *item != NULL; item++) {
        g_auto(GStrv) parts = g_strsplit_set(*item, " \t", -1);
        g_autoptr(GStrvBuilder) words = g_strv_builder_new();

        for (char **part = parts; *part != NULL; part++)
            if (**part != '\0')
                g_strv_builder_add(words, *part);
        if (**item != '\0')
            g_ptr_array_add(entries, g_strv_builder_end(words));
    }
    return entries;
}

gboolean aj_commands_check_destroying(const AjRule *setting, GError **error)
{
    g_autoptr(GPtrArray) entries = split_entries(setting);

    for (guint i = 0; i < entries->len; i++) {
        const char *program = ((char **)entries->pdata[i])[0];

        if (strpbrk(program, "/*") != NULL || *program == '-')
            return aj_fail(error,
                           "'%.80s' is not a program's name; start each command with one, with no "
                           "directory or wildcard, as in git reset",
                           program);
    }
    return TRUE;
}

GPtrArray *aj_commands_list_destroying(const AjPolicy *policy)
{
    if (aj_policy_number(policy, AJ_SETTING_CHECKPOINTS) != AJ_CHECKPOINTS_ON ||
        aj_policy_number(policy, AJ_SETTING_WORKSPACE) != AJ_WORKSPACE_DIRECT)
        return g_ptr_array_new();
    return split_entries(aj_policy_setting(policy, AJ_SETTING_CHECKPOINTS_BEFORE));
}

char *aj_commands_find_destroying(const GPtrArray *entries, const char *program, char **arguments,
                                  gboolean is_cut_short, gboolean *only_operands)
{
    char **rest = skip_git_options(program, arguments);

    *only_operands = FALSE;
    for (guint i = 0; i < entries->len; i++) {
        char **entry = entries->pdata[i];
        guint count = g_strv_length(entry);

        if (strcmp(entry[0], program) != 0)
            continue;

        gboolean has_mark = count > 1 && strcmp(entry[count - 1], OPERANDS) == 0;
        g_autofree char **words = g_memdup2(entry, (count + 1) * sizeof *entry);

        words[count - has_mark] = NULL;
        if (match_words(words + 1, rest, arguments, may_be_option)) {
            *only_operands = has_mark;
            return g_strjoinv(" ", words);
        }
        /* The option that destroys may be among the arguments that were cut off. */
        if (is_cut_short)
            return g_strdup(program);
    }
    return NULL;
}

gboolean aj_commands_only_options_count(const GPtrArray *entries, const char *program)
{
    gboolean is_listed = FALSE;

    for (guint i = 0; i < entries->len; i++) {
        char **entry = entries->pdata[i];

        if (strcmp(entry[0], program) != 0)
            continue;
        is_listed = TRUE;
        for (char **word = entry + 1; *word != NULL; word++)
            if (**word != '-' && (strcmp(*word, OPERANDS) != 0 || word[1] != NULL))
                return FALSE;
    }
    return is_listed;
}

GPtrArray *aj_commands_list_operands(char **arguments)
{
    GPtrArray *operands = g_ptr_array_new();
    gboolean options_ended = FALSE;

    for (; *arguments != NULL; arguments++) {
        if (!options_ended && strcmp(*arguments, "--") == 0)
            options_ended = TRUE;
        else if (**arguments != '\0' &&
                 (options_ended || **arguments != '-' || (*arguments)[1] == '\0'))
            g_ptr_array_add(operands, *arguments);
    }
    return operands;
}
