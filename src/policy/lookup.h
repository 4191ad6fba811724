/* Finding the rule for a variable or a system call. Both return NULL if none matches. */
#pragma once

#include "policy/policy.h"
#include "policy/syscall_table.h"

/* An exact name beats a pattern, and a longer pattern a shorter. */
const AjRule *aj_policy_variable_rule(const AjPolicy *policy, const char *name);
/* The same, without the built-in profiles' rules. */
const AjRule *aj_policy_users_variable_rule(const AjPolicy *policy, const char *name);

/* A rule for the call beats one for its group. */
const AjRule *aj_policy_syscall_rule(const AjPolicy *policy, const AjSyscallGroup *group,
                                     const char *call);

/* The rules of a section that `policy` has and `old`, another policy of the same run, lacks. */
GPtrArray *aj_policy_list_new(const AjPolicy *policy, const AjPolicy *old, AjSection section);
