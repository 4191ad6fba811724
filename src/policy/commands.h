/* Matching [commands] rules. They are only a guard rail, since a program can be renamed. */
#pragma once

#include "policy/policy.h"

/* A quick test before aj_commands_judge(): whether any rule names this program. */
gboolean aj_commands_concern(const AjPolicy *policy, const char *program);

/* Returns the matching rule, or NULL, which means allow. `arguments` starts at argv[1]. */
const AjRule *aj_commands_judge(const AjPolicy *policy, const char *program, char **arguments);

/* The subject of the question that `rule` raises. NULL if `program` cannot be put in a rule. */
char *aj_commands_subject(const AjRule *rule, const char *program);
