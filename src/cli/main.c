#include <fcntl.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/git_wrapper.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "config.h"
#include "protocol/stand_in_protocol.h"

typedef struct {
    const char *name;
    int (*run)(AjArguments *arguments, GError **error);
    guint most_words;
    const char *usage;
    const char *help;
} Command;

static const Command commands[] = {
    { "run", aj_cli_run, 0, "run PROFILE [ARG...]", "run a profile, whatever its name" },
    { "explain", aj_cli_explain, 1, "explain [PROFILE]", "the policy, each rule with its origin" },
    { "why", aj_cli_why, G_MAXUINT, "why ACTION WHAT",
      "the verdict and its rule: read, write, connect or run" },
    { "profiles", aj_cli_profiles, 1, "profiles [NAME]", "list the profiles, or print one" },
    { "doctor", aj_cli_doctor, 0, "doctor", "try each wall on this machine" },
    { "init", aj_cli_init, 0, "init", "write and trust a .agentjail.ini for this project" },
    { "trust", aj_cli_trust, 0, "trust [--yes|--revoke]",
      "show what the project's file grants, and trust it" },
    { "learn", aj_cli_learn, 0, "learn [--save] -- COMMAND",
      "run it, and print the lines for what was refused" },
    { "exec", aj_cli_exec, 0, "exec [-- COMMAND]", "a command or a shell in a running jail" },
    { "grant", aj_cli_grant, 0, "grant [--always] OPTION...",
      "widen a running jail, as with --read, --allow or --publish" },
    { "revoke", aj_cli_revoke, 0, "revoke OPTION...", "take back a grant or a remembered answer" },
    { "request", aj_cli_request, 0, "request OPTION...",
      "in a jail: ask the user for a grant; see also --reason" },
    { "watch", aj_cli_watch, 0, "watch", "answer the questions of all jails here" },
    { "pending", aj_cli_pending, 0, "pending", "the open questions" },
    { "approve", aj_cli_approve, 1, "approve [--once|--always] ID",
      "say yes, by default for this run" },
    { "deny", aj_cli_deny, 1, "deny [--always] ID", "say no" },
    { "start", aj_cli_start, 0, "start [PROFILE|-- COMMAND]",
      "start a jail that needs no terminal, and print its id" },
    { "attach", aj_cli_attach, 1, "attach [RUN]", "connect to its command; Ctrl-\\ detaches" },
    { "wait", aj_cli_wait, 1, "wait [RUN]", "wait for its end, and exit with its status" },
    { "ps", aj_cli_ps, 0, "ps [--all]", "the running jails, and unsettled reviews" },
    { "stop", aj_cli_stop, 1, "stop [RUN]", "end one" },
    { "log", aj_cli_log, 1, "log [-f|--output] [RUN]",
      "the audit log of a run, or a started jail's output" },
    { "checkpoints", aj_cli_checkpoints, 0, "checkpoints", "the saved states of this project" },
    { "diff", aj_cli_diff, G_MAXUINT, "diff [--stat] [PATH...]",
      "what is under review, or has changed since the last run began" },
    { "apply", aj_cli_apply, G_MAXUINT, "apply [--force] [PATH...]",
      "keep the changes under review" },
    { "discard", aj_cli_discard, G_MAXUINT, "discard [PATH...]", "drop them" },
    { "undo", aj_cli_undo, G_MAXUINT, "undo [--to ID] [PATH...]",
      "put the project back as before the latest run" },
    { "restore", aj_cli_restore, G_MAXUINT, "restore [PATH...]",
      "undo changes to watched files; see also --quarantined" },
    { "clean", aj_cli_clean, 0, "clean [--homes]",
      "remove leftovers, old logs; see also --checkpoints" },
    { "setup", aj_cli_setup, 0, "setup [--undo]",
      "as root: the eBPF gate, and AppArmor on Ubuntu" },
};

GStrv aj_cli_command_names(void)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();

    for (gsize i = 0; i < G_N_ELEMENTS(commands); i++)
        g_strv_builder_add(names, commands[i].name);
    return g_strv_builder_end(names);
}

static void print_help(void)
{
    fputs("Run a coding agent, or any command, confined to its project.\n\n"
          "Usage:\n"
          "  agentjail [OPTION...] PROFILE [ARG...]     agentjail claude-code --continue\n"
          "  agentjail [OPTION...] -- COMMAND [ARG...]  agentjail --allow example.org -- make\n\n"
          "Subcommands:\n",
          stdout);
    for (gsize i = 0; i < G_N_ELEMENTS(commands); i++)
        aj_print("  %-29s%s", commands[i].usage, commands[i].help);
    fputs("\nOptions:\n", stdout);
    aj_options_print_help();
    fputs("\nThe exit status is the command's own, or 124 at the time limit, 125 where agentjail\n"
          "refused or failed, 126 where the command cannot be run, 127 where it is not found.\n"
          "See agentjail(1) and agentjail-profile(5).\n",
          stdout);
}

static const Command *take_command(AjArguments *arguments)
{
    const char *word = arguments->after_separator ? NULL : *arguments->rest;

    for (gsize i = 0; word != NULL && i < G_N_ELEMENTS(commands); i++) {
        if (strcmp(word, commands[i].name) == 0) {
            arguments->rest++;
            return &commands[i];
        }
    }
    return &commands[0];
}

static int dispatch(AjArguments *arguments, GError **error)
{
    if (!aj_arguments_read_options(arguments, error))
        return AJ_EXIT_FAILED;

    const Command *command = take_command(arguments);
    gboolean runs =
        command->run == aj_cli_run || command->run == aj_cli_learn || command->run == aj_cli_start;

    /* For a run, every argument after the profile belongs to the command. */
    if (!(runs ? aj_arguments_read_options(arguments, error)
               : aj_arguments_read_all(arguments, command->run == aj_cli_why, error)))
        return AJ_EXIT_FAILED;

    gboolean takes_command = runs || command->run == aj_cli_exec ||
                             command->run == aj_cli_explain || command->most_words == G_MAXUINT;
    if (arguments->help)
        print_help();
    else if (arguments->version)
        aj_print("agentjail " AJ_VERSION);
    else if (arguments->words->len > command->most_words ||
             (*arguments->rest != NULL && !takes_command))
        aj_fail(error, "too many arguments; write: agentjail %s", command->usage);
    else if (aj_arguments_check(arguments, command->name, error))
        return command->run(arguments, error);
    return *error == NULL ? 0 : AJ_EXIT_FAILED;
}

/* In a jail, links to this program stand for others. */
static int choose_role(char **argv, AjArguments *arguments, GError **error)
{
    const char *link = (const char *)getauxval(AT_EXECFN);

    if (argv[0] != NULL && aj_path_beneath(link, AJ_GIT_WRAPPER) != NULL)
        return aj_git_wrapper_run(link, argv, error);
    return argv[0] != NULL && g_str_has_suffix(argv[0], "xdg-open")
               ? aj_cli_open(arguments->rest, error)
               : dispatch(arguments, error);
}

int main(int argc, char **argv)
{
    g_auto(AjArguments) arguments;
    g_autoptr(GError) error = NULL;

    /* Reopen closed streams, or the next file that we open would take their number. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && errno == EBADF)
            aj_fd_redirect_to_null(fd);

    (void)argc;
    aj_arguments_init(&arguments, argv);

    int status = choose_role(argv, &arguments, &error);
    if (error == NULL && (fflush(stdout) != 0 || ferror(stdout))) {
        aj_fail_errno(&error, "cannot write the output");
        status = AJ_EXIT_FAILED;
    }
    if (error != NULL)
        aj_say("%s", error->message);
    return status;
}
