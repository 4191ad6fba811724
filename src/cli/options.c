#include "cli/options.h"

#include "common/error.h"
#include "common/text.h"
#include "policy/line.h"
#include "policy/reader.h"

typedef enum {
    OPTION_RULE, /* the argument is whichever of `subject` and `verdict` is not fixed */
    OPTION_ENV,
    OPTION_SET,
    OPTION_PROFILE,
    OPTION_PROJECT,
    OPTION_FLAG,
    OPTION_RUN,
    OPTION_NAME,
    OPTION_CHECKPOINT,
    OPTION_REASON,
} OptionKind;

struct AjOption {
    const char *name;
    const char *short_name;
    const char *argument;
    const char *help;
    OptionKind kind;
    AjSection section;
    const char *subject;
    const char *verdict;
    gboolean overrides;
    gsize flag;                  /* the offset of the flag's field in AjArguments */
    const char *const *commands; /* the subcommands that accept it; NULL for all with a policy */
};

#define FLAG(member) .kind = OPTION_FLAG, .flag = offsetof(AjArguments, member)
#define FOR(...)                                                                                   \
    .commands = (const char *const[])                                                              \
    {                                                                                              \
        __VA_ARGS__, NULL                                                                          \
    }
#define FOR_GRANTS FOR("run", "start", "learn", "explain", "why", "grant", "revoke", "request")
#define FOR_EXEC FOR("run", "start", "learn", "explain", "why", "exec")
#define RULE(in, ...) .kind = OPTION_RULE, .section = AJ_SECTION_##in, __VA_ARGS__

static const AjOption options[] = {
    { "--profile", "-p", "NAME|FILE", "add a profile; repeatable", .kind = OPTION_PROFILE },
    { "--project", "-C", "DIR", "the project, and the working directory", .kind = OPTION_PROJECT,
      FOR("run", "start", "learn", "explain", "why", "profiles", "init", "trust", "attach", "wait",
          "stop", "log", "diff", "apply", "discard", "restore", "clean", "checkpoints", "undo",
          "grant", "revoke", "exec") },
    { "--read", NULL, "PATH", "let the jail read PATH", RULE(FILESYSTEM, .verdict = "read"),
      FOR_GRANTS },
    { "--write", NULL, "PATH", "let the jail change PATH", RULE(FILESYSTEM, .verdict = "write"),
      FOR_GRANTS },
    { "--hide", NULL, "PATH", "hide PATH, whatever else grants it",
      RULE(FILESYSTEM, .verdict = "hide", .overrides = TRUE) },
    { "--allow", NULL, "DEST", "allow HOST[:PORT], *.DOMAIN or ADDRESS/BITS",
      RULE(NETWORK, .verdict = "allow"), FOR_GRANTS },
    { "--deny", NULL, "DEST", "deny DEST, whatever else allows it",
      RULE(NETWORK, .verdict = "deny", .overrides = TRUE) },
    { "--net", NULL, "MODE", "none, allowlist, or host (unfiltered)",
      RULE(JAIL, .subject = "network") },
    { "--publish", NULL, "[HOST:]PORT", "put a server in the jail on the host's loopback",
      RULE(PORTS, .verdict = "publish"), FOR_GRANTS },
    { "--env", NULL, "NAME[=VALUE]", "pass or set a variable", .kind = OPTION_ENV, FOR_EXEC },
    { "--memory", NULL, "SIZE", "limit the jail's memory: 512M, 8G, 75%",
      RULE(LIMITS, .subject = "memory") },
    { "--cpus", NULL, "N", "limit it to N CPUs' worth of time", RULE(LIMITS, .subject = "cpus") },
    { "--tasks", NULL, "N", "limit it to N processes and threads",
      RULE(LIMITS, .subject = "tasks") },
    { "--timeout", NULL, "TIME", "end the command after TIME: 90s, 10m, 2h",
      RULE(LIMITS, .subject = "time"), FOR_EXEC },
    { "--ephemeral", NULL, NULL, "use a fresh home",
      RULE(JAIL, .subject = "home", .verdict = "ephemeral") },
    { "--review", NULL, NULL, "change the project only on 'agentjail apply'",
      RULE(JAIL, .subject = "workspace", .verdict = "review") },
    { "--set", NULL, "SECTION.KEY=VALUE", "any profile line", .kind = OPTION_SET, FOR_GRANTS },
    { "--no-ask", NULL, NULL, "answer every 'ask' with no",
      RULE(JAIL, .subject = "ask", .verdict = "never") },
    { "--no-project-profile", NULL, NULL, "ignore .agentjail.ini", FLAG(no_project_profile) },
    { "--name", NULL, "NAME", "name the run, for use in place of its id", .kind = OPTION_NAME,
      FOR("run", "start", "learn") },
    { "--quiet", "-q", NULL, "no summary at exit", FLAG(quiet),
      FOR("run", "start", "learn", "wait", "stop") },
    { "--json", NULL, NULL, "print JSON; a list has one object a line", FLAG(json),
      FOR("start", "wait", "stop", "learn", "explain", "why", "profiles", "doctor", "ps", "log",
          "pending", "diff", "checkpoints", "exec") },
    { "--yes", NULL, NULL, "agree without being asked", FLAG(yes), FOR("trust") },
    { "--revoke", NULL, NULL, "withdraw your trust in every version", FLAG(revoke), FOR("trust") },
    { "--worktree", NULL, NULL, "confirm that this is a worktree of its repository", FLAG(worktree),
      FOR("trust") },
    { "--once", NULL, NULL, "only for what is waiting now", FLAG(once), FOR("approve") },
    { "--always", NULL, NULL, "also for this repository's later runs", FLAG(always),
      FOR("approve", "deny", "grant") },
    { "--follow", "-f", NULL, "follow the log until the run ends", FLAG(follow), FOR("log") },
    { "--output", NULL, NULL, "print a started jail's output instead", FLAG(output), FOR("log") },
    { "--all", NULL, NULL, "the ended runs too", FLAG(all), FOR("ps") },
    { "--homes", NULL, NULL, "also remove this project's kept homes", FLAG(homes), FOR("clean") },
    { "--checkpoints", NULL, NULL, "also remove its checkpoints, which undo needs",
      FLAG(checkpoints), FOR("clean") },
    { "--quarantined", NULL, NULL, "instead, put in place the changes that wait for your yes",
      FLAG(quarantined), FOR("restore") },
    { "--run", NULL, "RUN", "choose the run, by its id or name", .kind = OPTION_RUN,
      FOR("diff", "apply", "discard", "restore", "grant", "revoke", "exec") },
    { "--reason", NULL, "TEXT", "tell the user why", .kind = OPTION_REASON, FOR("request") },
    { "--save", NULL, NULL, "add the lines to .agentjail.ini", FLAG(save), FOR("learn") },
    { "--stat", NULL, NULL, "only the names and counts", FLAG(stat), FOR("diff") },
    { "--since", NULL, "CHECKPOINT", "compare with this checkpoint", .kind = OPTION_CHECKPOINT,
      FOR("diff") },
    { "--to", NULL, "CHECKPOINT", "go back to this checkpoint", .kind = OPTION_CHECKPOINT,
      FOR("undo") },
    { "--force", NULL, NULL, "go on where it would stop, as said above", FLAG(force),
      FOR("apply", "discard", "undo") },
    { "--undo", NULL, NULL, "take the set-up back", FLAG(undo), FOR("setup") },
    { "--help", "-h", NULL, "print this", FLAG(help) },
    { "--version", NULL, NULL, "print the version", FLAG(version) },
};

void aj_arguments_init(AjArguments *arguments, char **argv)
{
    *arguments = (AjArguments){
        .profiles = g_ptr_array_new(),
        .policy_options = g_array_new(FALSE, FALSE, sizeof(AjGivenOption)),
        .given = g_ptr_array_new(),
        .words = g_ptr_array_new(),
        .rest = argv[0] == NULL ? argv : argv + 1,
    };
}

void aj_arguments_clear(AjArguments *arguments)
{
    g_ptr_array_unref(arguments->profiles);
    g_array_unref(arguments->policy_options);
    g_ptr_array_unref(arguments->given);
    g_ptr_array_unref(arguments->words);
}

static const char *const *list_accepting(const AjOption *option)
{
    static const char *const with_policy[] = { "run", "start", "learn", "explain", "why", NULL };

    return option->commands != NULL ? option->commands : with_policy;
}

static gboolean is_for_every_command(const AjOption *option)
{
    return strcmp(option->name, "--help") == 0 || strcmp(option->name, "--version") == 0;
}

static gboolean is_for(const AjOption *option, const char *command)
{
    return is_for_every_command(option) || g_strv_contains(list_accepting(option), command);
}

/* Names are never abbreviated: a new option could make an abbreviation ambiguous. */
static const AjOption *find_option(const char *name)
{
    for (const AjOption *option = options; option < options + G_N_ELEMENTS(options); option++)
        if (strcmp(option->name, name) == 0 || g_strcmp0(option->short_name, name) == 0)
            return option;
    return NULL;
}

gboolean aj_option_is_for(const char *name, const char *command)
{
    const AjOption *option = find_option(name);

    return option != NULL && is_for(option, command);
}

static gboolean fail_unknown(const AjArguments *arguments, const char *name, GError **error)
{
    const char *command = arguments->subcommand != NULL ? arguments->subcommand : "run";
    const char *known[G_N_ELEMENTS(options) + 1] = { NULL };
    gsize count = 0;

    for (const AjOption *option = options; option < options + G_N_ELEMENTS(options); option++)
        if (is_for(option, command))
            known[count++] = option->name + strlen("--");

    const char *meant = aj_text_find_misspelt(name + strspn(name, "-"), known);
    if (strcmp(command, "exec") == 0 && arguments->words->len > 0)
        return aj_fail(error, "put -- before the command; write: agentjail exec -- COMMAND");
    if (meant != NULL)
        return aj_fail(error, "unknown option %s; did you mean --%s?", name, meant);
    if (aj_option_is_for("--name", command))
        return aj_fail(error,
                       "unknown option %s; see agentjail help, or if it is the agent's, put it "
                       "after the agent's name, as in: agentjail claude %s",
                       name, name);
    return aj_fail(error, "unknown option %s; see agentjail help %s", name, command);
}

static void store_option(AjArguments *arguments, const AjOption *option, const char *value)
{
    AjGivenOption given = { option, value };

    g_ptr_array_add(arguments->given, (gpointer)option);
    if (option->kind == OPTION_FLAG)
        G_STRUCT_MEMBER(gboolean, arguments, option->flag) = TRUE;
    else if (option->kind == OPTION_PROFILE)
        g_ptr_array_add(arguments->profiles, (gpointer)value);
    else if (option->kind == OPTION_PROJECT)
        arguments->project = value;
    else if (option->kind == OPTION_RUN)
        arguments->run = value;
    else if (option->kind == OPTION_NAME)
        arguments->name = value;
    else if (option->kind == OPTION_CHECKPOINT)
        arguments->checkpoint = value;
    else if (option->kind == OPTION_REASON)
        arguments->reason = value;
    else
        g_array_append_val(arguments->policy_options, given);
}

static gboolean read_option(AjArguments *arguments, GError **error)
{
    const char *word = *arguments->rest++;
    gsize length = word[1] == '-' ? strcspn(word, "=") : 2;
    g_autofree char *name = g_strndup(word, length);
    const char *value = word[length] == '\0' ? NULL : word + length + (word[length] == '=');
    const AjOption *option = find_option(name);

    /* A long option with only one dash is quoted whole. */
    if (option == NULL)
        return fail_unknown(arguments, word[1] == '-' ? name : word, error);
    if (option->argument == NULL && value != NULL)
        return aj_fail(error, "%s takes no value; write it alone", name);

    if (option->argument != NULL && value == NULL && *arguments->rest != NULL)
        value = *arguments->rest++;
    if (option->argument != NULL && (value == NULL || *value == '\0' || strcmp(value, "--") == 0))
        return aj_fail(error, "%s needs a value; write %s %s", name, name, option->argument);

    store_option(arguments, option, value);
    return TRUE;
}

gboolean aj_arguments_read_options(AjArguments *arguments, GError **error)
{
    while (!arguments->after_separator && *arguments->rest != NULL) {
        const char *word = *arguments->rest;

        if (word[0] != '-' || word[1] == '\0')
            break;
        if (strcmp(word, "--") == 0) {
            arguments->after_separator = TRUE;
            arguments->rest++;
        } else if (!read_option(arguments, error)) {
            return FALSE;
        }
    }
    return TRUE;
}

gboolean aj_arguments_read_all(AjArguments *arguments, gboolean is_why, GError **error)
{
    while (aj_arguments_read_options(arguments, error)) {
        if (arguments->after_separator || *arguments->rest == NULL)
            return TRUE;
        g_ptr_array_add(arguments->words, *arguments->rest++);
        /* After `why run`, every argument belongs to the command. */
        if (is_why && arguments->words->len == 2 && strcmp(arguments->words->pdata[0], "run") == 0)
            return TRUE;
    }
    return FALSE;
}

void aj_arguments_take_rest(AjArguments *arguments)
{
    while (*arguments->rest != NULL)
        g_ptr_array_add(arguments->words, *arguments->rest++);
}

gboolean aj_arguments_check(const AjArguments *arguments, const char *command, GError **error)
{
    for (guint i = 0; i < arguments->given->len; i++) {
        const AjOption *option = arguments->given->pdata[i];

        if (is_for(option, command))
            continue;

        g_autofree char *names = g_strjoinv(", ", (char **)list_accepting(option));
        return aj_fail(error, "%s means nothing to '%s'; it is for: %s", option->name, command,
                       names);
    }
    return TRUE;
}

const char *aj_arguments_word(const AjArguments *arguments)
{
    return arguments->words->len > 0 ? arguments->words->pdata[0] : NULL;
}

static gboolean read_env(const char *text, const AjOrigin *origin, const AjContext *context,
                         AjRule **rule, GError **error)
{
    gsize length = strcspn(text, "=");
    g_autofree char *name = g_strndup(text, length);

    if (length == 0)
        return aj_fail(error, "there is no name; write NAME or NAME=VALUE");
    if (!aj_read_rule(AJ_SECTION_ENVIRONMENT, name, text[length] == '=' ? "set" : "pass", origin,
                      context, rule, error))
        return FALSE;

    /* The shell has already removed the quotes, so the value is taken literally. */
    if (text[length] == '=') {
        g_free((*rule)->value);
        (*rule)->value = g_strdup(text + length + 1);
    }
    return TRUE;
}

static gboolean read_set(const char *text, const AjOrigin *origin, const AjContext *context,
                         AjRule **rule, GError **error)
{
    gsize length = strcspn(text, ".=");
    g_autofree char *section_name = g_strndup(text, length);
    g_auto(AjLine) line = { 0 };
    AjSection section;

    if (text[length] != '.')
        return aj_fail(error, "there is no section; write it as in jail.home=ephemeral");
    return aj_section_parse(g_strstrip(section_name), &section, error) &&
           aj_line_split(text + length + 1, &line, error) &&
           aj_read_rule(section, line.subject, line.value, origin, context, rule, error);
}

static gboolean read_given(const AjGivenOption *given, const AjOrigin *origin,
                           const AjContext *context, AjRule **rule, GError **error)
{
    const AjOption *option = given->option;

    if (option->kind == OPTION_ENV)
        return read_env(given->value, origin, context, rule, error);
    if (option->kind == OPTION_SET)
        return read_set(given->value, origin, context, rule, error);

    if (option->section != AJ_SECTION_FILESYSTEM && given->value != NULL &&
        !g_utf8_validate(given->value, -1, NULL))
        return aj_fail(error, "this is not valid UTF-8; type it again");
    return aj_read_rule(option->section, option->subject != NULL ? option->subject : given->value,
                        option->verdict != NULL ? option->verdict : given->value, origin, context,
                        rule, error);
}

/* A variable's value may be a secret, and this text goes into messages and logs. */
static const char *label(const AjGivenOption *given)
{
    if (given->value == NULL)
        return given->option->name;

    gboolean is_variable = given->option->kind == OPTION_ENV;
    int length = (int)(is_variable ? strcspn(given->value, "=") : strlen(given->value));
    g_autofree char *text = g_strdup_printf("%s %.*s", given->option->name, length, given->value);
    return g_intern_string(text);
}

GPtrArray *aj_arguments_to_rules(const AjArguments *arguments, const AjContext *context,
                                 GError **error)
{
    g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func((GDestroyNotify)aj_rule_free);

    for (guint i = 0; i < arguments->policy_options->len; i++) {
        const AjGivenOption *given = &g_array_index(arguments->policy_options, AjGivenOption, i);
        AjOrigin origin = { label(given), 0, AJ_LAYER_OPTIONS };
        AjRule *rule = NULL;

        if (!read_given(given, &origin, context, &rule, error)) {
            g_prefix_error(error, "%s: ", origin.file);
            return NULL;
        }
        g_assert(rule != NULL); /* Only a line of a file is ever skipped. */
        rule->overrides = given->option->overrides;
        g_ptr_array_add(rules, rule);
    }
    return g_steal_pointer(&rules);
}

void aj_options_print_help(const char *command)
{
    for (const AjOption *option = options; option < options + G_N_ELEMENTS(options); option++) {
        if (!is_for(option, command))
            continue;

        g_autofree char *usage = g_strjoin(" ", option->name, option->argument, NULL);
        aj_print("  %2s%s %-25s%s", option->short_name != NULL ? option->short_name : "",
                 option->short_name != NULL ? "," : " ", usage, option->help);
    }
}
