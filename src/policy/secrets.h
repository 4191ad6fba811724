/* [secrets] rules: NAME = HOSTS, and NAME.command = COMMAND. No value is ever in a rule. */
#pragma once

#include "policy/policy.h"

#define AJ_SECRET_COMMAND_SUFFIX ".command"

/* The value becomes the hosts in their one spelling. */
gboolean aj_secret_read(const char *subject, const char *value, const AjContext *context,
                        AjRule *rule, GError **error);

gboolean aj_secret_is_command(const AjRule *rule);

/* Its hosts (AjDestination). NULL where a built-in rule's gateway speaks no TLS by name. */
GArray *aj_secret_hosts(const AjRule *rule);

/* The rule that names the command for this secret, or NULL. */
const AjRule *aj_secret_command(const AjPolicy *policy, const AjRule *secret);

/* Whether the user's own [environment] rule, such as --env NAME, takes its place. */
gboolean aj_secret_is_overridden(const AjPolicy *policy, const AjRule *secret);

/* It has the value's well-known prefix, and no other trace of it. NULL sets errno. */
char *aj_secret_make_placeholder(const char *value);
