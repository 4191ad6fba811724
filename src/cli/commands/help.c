#include <stdio.h>

#include "cli/commands.h"
#include "common/error.h"
#include "common/text.h"

static void print_overview(void)
{
    fputs("Run a coding agent, or any command, confined to its project.\n\n"
          "Usage:\n"
          "  agentjail [OPTION...] PROFILE [ARG...]     agentjail claude --continue\n"
          "  agentjail [OPTION...] -- COMMAND [ARG...]  agentjail --allow example.org -- make\n\n"
          "Subcommands:\n",
          stdout);
    for (const AjCommand *command = aj_commands; command->name != NULL; command++)
        aj_print("  %-29s%s", command->usage, command->summary);
    fputs("\nOptions:\n", stdout);
    aj_options_print_help("run");
    fputs("\nThe exit status is the command's own, or 124 at the time limit, 125 where agentjail\n"
          "refused or failed, 126 where the command cannot be run, 127 where it is not found.\n"
          "See agentjail(1) and agentjail-profile(5).\n",
          stdout);
}

void aj_cli_print_help(const AjCommand *command)
{
    if (command == NULL) {
        print_overview();
        return;
    }

    printf("Usage: agentjail %s\n\n%c%s.\n%s\n", command->usage, g_ascii_toupper(*command->summary),
           command->summary + 1, command->details);
    if (strstr(command->usage, "RUN") != NULL)
        puts("RUN is an id, its first characters, or a name. The default is this project's run.");
    if (command->example != NULL)
        printf("\nExample: agentjail %s\n", command->example);
    puts("\nOptions:");
    aj_options_print_help(command->name);
    puts("\nSee agentjail(1).");
}

int aj_cli_help(AjArguments *arguments, GError **error)
{
    const char *name = aj_arguments_word(arguments);
    const AjCommand *command = aj_command_find(name);

    if (name == NULL || command != NULL) {
        aj_cli_print_help(command);
        return 0;
    }

    g_auto(GStrv) names = aj_command_names();
    const char *meant = aj_text_find_misspelt(name, (const char *const *)names);
    if (meant != NULL)
        aj_fail(error, "'%s' is not a subcommand; did you mean '%s'?", name, meant);
    else
        aj_fail(error,
                "'%s' is not a subcommand; agentjail help lists them, and agentjail profiles NAME "
                "prints a profile",
                name);
    return AJ_EXIT_FAILED;
}
