/* Matching [commands] and checkpoints-before. Both are guard rails: a program can be renamed. */
#pragma once

#include "policy/policy.h"

/* A quick test before aj_commands_judge(): whether any rule names this program. */
gboolean aj_commands_concern(const AjPolicy *policy, const char *program);

/* Returns the matching rule, or NULL, which means allow. `arguments` starts at argv[1]. */
const AjRule *aj_commands_judge(const AjPolicy *policy, const char *program, char **arguments);

/* The subject of the question that `rule` raises. NULL if `program` cannot be put in a rule. */
char *aj_commands_subject(const AjRule *rule, const char *program);

/* Checks the value of checkpoints-before. */
gboolean aj_commands_check_destroying(const AjRule *setting, GError **error);

/* The entries of checkpoints-before, each as its words. Empty if the run takes no checkpoints. */
GPtrArray *aj_commands_list_destroying(const AjPolicy *policy);

/* Returns the first entry that matches, as in "rm -r", or NULL. */
char *aj_commands_find_destroying(const GPtrArray *entries, const char *program, char **arguments,
                                  gboolean is_cut_short, gboolean *only_operands);

/* Whether entries name the program, and all tell its commands apart by options alone, as for rm. */
gboolean aj_commands_only_options_count(const GPtrArray *entries, const char *program);

/* The arguments that are not options. The strings are borrowed. */
GPtrArray *aj_commands_list_operands(char **arguments);

/* Returns git's arguments from its subcommand on. */
char **aj_commands_skip_git_options(char **arguments);
