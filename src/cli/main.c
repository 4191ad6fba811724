#include <fcntl.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/git_wrapper.h"
#include "cli/grant_client.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "config.h"
#include "protocol/clipboard_protocol.h"
#include "protocol/stand_in_protocol.h"

/* A jail has none of agentjail's stored data, so `ps` would say that no jail is running. */
static int run(const AjCommand *command, AjArguments *arguments, GError **error)
{
    static const char *const aware_of_jails[] = { "why",    "explain",  "request", "grant",
                                                  "revoke", "profiles", "help",    NULL };

    if (aj_grant_client_is_in_jail() && !g_strv_contains(aware_of_jails, command->name))
        aj_say("warning: this is inside a jail, which sees no runs, questions or checkpoints of "
               "the user's; run this command outside");
    return command->run(arguments, error);
}

static int dispatch(AjArguments *arguments, GError **error)
{
    if (!aj_arguments_read_options(arguments, error))
        return AJ_EXIT_FAILED;

    const AjCommand *named = arguments->after_separator ? NULL : aj_command_find(*arguments->rest);
    const AjCommand *command = named != NULL ? named : &aj_commands[0];

    if (named != NULL)
        arguments->subcommand = *arguments->rest++;

    gboolean runs =
        command->run == aj_cli_run || command->run == aj_cli_learn || command->run == aj_cli_start;

    /* For a run, every argument after the profile belongs to the command. */
    if (!(runs ? aj_arguments_read_options(arguments, error)
               : aj_arguments_read_all(arguments, command->run == aj_cli_why, error)))
        return AJ_EXIT_FAILED;

    gboolean takes_command = runs || command->run == aj_cli_exec ||
                             command->run == aj_cli_explain || command->most_words == G_MAXUINT;
    if (arguments->help)
        aj_cli_print_help(named);
    else if (arguments->version)
        aj_print("agentjail " AJ_VERSION);
    else if (arguments->words->len > command->most_words ||
             (*arguments->rest != NULL && !takes_command))
        aj_fail(error, "too many arguments; write: agentjail %s%s%s", command->usage,
                command->example != NULL ? ", as in: agentjail " : "", command->example ?: "");
    else if (aj_arguments_check(arguments, command->name, error))
        return run(command, arguments, error);
    return *error == NULL ? 0 : AJ_EXIT_FAILED;
}

/* In a jail, links to this program stand for others. */
static int choose_role(char **argv, AjArguments *arguments, GError **error)
{
    const char *link = (const char *)getauxval(AT_EXECFN);
    g_autofree char *name = g_path_get_basename(argv[0] != NULL ? argv[0] : "");

    if (argv[0] != NULL && aj_path_beneath(link, AJ_GIT_WRAPPER) != NULL)
        return aj_git_wrapper_run(link, argv, error);
    if (g_strv_contains(aj_clipboard_programs, name))
        return aj_cli_paste(name, argv, error);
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
