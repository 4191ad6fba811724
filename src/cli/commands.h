/* The subcommands. Each returns the exit status, and leaves any error for main() to report. */
#pragma once

#include "cli/options.h"

typedef struct {
    const char *name;
    int (*run)(AjArguments *arguments, GError **error);
    guint most_words;
    const char *usage;
    const char *summary;
    const char *details; /* for its own help */
    const char *example; /* may be NULL */
} AjCommand;

/* The array starts with `run`, and ends with a NULL name. */
extern const AjCommand aj_commands[];

/* Returns NULL if there is no such subcommand, or if `name` is NULL. */
const AjCommand *aj_command_find(const char *name);
GStrv aj_command_names(void);

int aj_cli_run(AjArguments *arguments, GError **error);
int aj_cli_learn(AjArguments *arguments, GError **error);
int aj_cli_explain(AjArguments *arguments, GError **error);
int aj_cli_why(AjArguments *arguments, GError **error);
int aj_cli_profiles(AjArguments *arguments, GError **error);
int aj_cli_doctor(AjArguments *arguments, GError **error);
int aj_cli_init(AjArguments *arguments, GError **error);
int aj_cli_trust(AjArguments *arguments, GError **error);
int aj_cli_start(AjArguments *arguments, GError **error);
int aj_cli_attach(AjArguments *arguments, GError **error);
int aj_cli_wait(AjArguments *arguments, GError **error);
int aj_cli_ps(AjArguments *arguments, GError **error);
int aj_cli_exec(AjArguments *arguments, GError **error);
int aj_cli_stop(AjArguments *arguments, GError **error);
int aj_cli_grant(AjArguments *arguments, GError **error);
int aj_cli_revoke(AjArguments *arguments, GError **error);
int aj_cli_request(AjArguments *arguments, GError **error);
int aj_cli_log(AjArguments *arguments, GError **error);
int aj_cli_watch(AjArguments *arguments, GError **error);
int aj_cli_pending(AjArguments *arguments, GError **error);
int aj_cli_approve(AjArguments *arguments, GError **error);
int aj_cli_deny(AjArguments *arguments, GError **error);
int aj_cli_checkpoints(AjArguments *arguments, GError **error);
int aj_cli_diff(AjArguments *arguments, GError **error);
int aj_cli_apply(AjArguments *arguments, GError **error);
int aj_cli_discard(AjArguments *arguments, GError **error);
int aj_cli_undo(AjArguments *arguments, GError **error);
int aj_cli_restore(AjArguments *arguments, GError **error);
int aj_cli_clean(AjArguments *arguments, GError **error);
int aj_cli_setup(AjArguments *arguments, GError **error);
int aj_cli_help(AjArguments *arguments, GError **error);

/* Not a subcommand: what agentjail does in a jail under the name xdg-open. */
int aj_cli_open(char **arguments, GError **error);
/* Likewise under a `name` from aj_clipboard_programs. */
int aj_cli_paste(const char *name, char **argv, GError **error);

/* With NULL, prints the help for agentjail as a whole. */
void aj_cli_print_help(const AjCommand *command);
