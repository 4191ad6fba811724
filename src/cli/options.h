/* Parsing the command line. */
#pragma once

#include "policy/context.h"

typedef struct AjOption AjOption;

typedef struct {
    const AjOption *option;
    const char *value;
} AjGivenOption;

typedef struct {
    const char *subcommand; /* NULL unless one is named */
    GPtrArray *profiles;
    GArray *policy_options; /* AjGivenOption, in order */
    const char *project;
    const char *run;
    const char *name;
    const char *checkpoint;
    const char *reason;
    gboolean no_project_profile;
    gboolean quiet;
    gboolean json;
    gboolean help;
    gboolean version;
    gboolean yes;
    gboolean revoke;
    gboolean worktree;
    gboolean once;
    gboolean always;
    gboolean follow;
    gboolean output;
    gboolean all;
    gboolean homes;
    gboolean checkpoints;
    gboolean undo;
    gboolean quarantined;
    gboolean save;
    gboolean stat;
    gboolean force;
    GPtrArray *given; /* every AjOption, to check against the subcommand */

    GPtrArray *words; /* the arguments that are not options */
    char **rest;      /* the unread arguments, ending with NULL */
    gboolean after_separator;
} AjArguments;

void aj_arguments_init(AjArguments *arguments, char **argv);
void aj_arguments_clear(AjArguments *arguments);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjArguments, aj_arguments_clear)

/* Reads options until the first other word, which stays unread, or through "--". */
gboolean aj_arguments_read_options(AjArguments *arguments, GError **error);

/* Reads on to the end or to "--", with options and words in any order. */
gboolean aj_arguments_read_all(AjArguments *arguments, gboolean is_why, GError **error);

/* Adds all unread arguments to `words`. */
void aj_arguments_take_rest(AjArguments *arguments);

/* Refuses an option that means nothing to this subcommand. */
gboolean aj_arguments_check(const AjArguments *arguments, const char *command, GError **error);

/* The first word, or NULL. */
const char *aj_arguments_word(const AjArguments *arguments);

/* The rules that the options stand for. */
GPtrArray *aj_arguments_to_rules(const AjArguments *arguments, const AjContext *context,
                                 GError **error);

/* Whether a subcommand takes the option of this name. */
gboolean aj_option_is_for(const char *name, const char *command);

/* Lists the options that a subcommand takes. */
void aj_options_print_help(const char *command);
