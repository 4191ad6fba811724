#include "policy/commands.h"

#include "common/text.h"

/* Options of git itself whose next word is a value, and so is not the subcommand. */
static const char *const git_options_with_value[] = {
    "-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source", NULL,
};

static gboolean is_any(const char *word)
{
    return strcmp(word, "*") == 0;
}

static gboolean has_option(char **arguments, const char *option)
{
    for (; *arguments != NULL; arguments++)
        if (g_str_has_prefix(*arguments, option) &&
            strchr("=", (*arguments)[strlen(option)]) != NULL)
            return TRUE;
    return FALSE;
}

static char **skip_git_options(char **arguments)
{
    while (*arguments != NULL && **arguments == '-')
        arguments +=
            g_strv_contains(git_options_with_value, *arguments) && arguments[1] != NULL ? 2 : 1;
    return arguments;
}

/* A word after an option may be its value or the subcommand, so both readings are tried. */
static gboolean match_words(char **words, char **rest, char **all)
{
    gboolean may_be_value = FALSE;
    gboolean anywhere = FALSE;

    for (; *words != NULL && (**words == '-' || is_any(*words)); words++) {
        if (is_any(*words))
            anywhere = TRUE;
        else if (!has_option(all, *words))
            return FALSE;
    }
    if (*words == NULL)
        return TRUE;

    for (; *rest != NULL; rest++) {
        if (aj_text_fits(*words, *rest))
            return match_words(words + 1, rest + 1, all);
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
    char **rest = strcmp(program, "git") == 0 ? skip_git_options(arguments) : arguments;
    const AjRule *winner = NULL;

    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (names_program(rule, program) && match_words(rule->words + 1, rest, arguments) &&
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
