/* [secrets] rules: NAME = HOSTS, and NAME.command = COMMAND. No value is ever in a rule. */
#pragma once

#include "policy/policy.h"

#define AJ_SECRET_COMMAND_SUFFIX ".command"

typedef struct {
    AjDestination destination; /* a name, *.DOMAIN or one address; `name` is set for each */
    gboolean is_plain;         /* named with http://, so it may get the secret without TLS */
    char *path;                /* a pattern for the only requests that get the secret, or NULL */
} AjSecretHost;

/* Parses one rule. Its value becomes the canonical list of hosts. */
gboolean aj_secret_read(const char *subject, const char *value, const AjContext *context,
                        AjRule *rule, GError **error);

gboolean aj_secret_is_command(const AjRule *rule);

/* Fails unless the setting api-hosts is a list of names. */
gboolean aj_secret_check_api_hosts(const AjRule *rule, GError **error);

/* Fails unless each item of the setting secret-hosts is some names and then a host. */
gboolean aj_secret_check_known_hosts(const AjRule *rule, GError **error);

/* The list of hosts, perhaps empty, that secret-hosts gives a member's whole name or its key. */
char *aj_secret_known_hosts(const AjPolicy *policy, const char *name, const char *key);

/* The hosts (AjSecretHost) of a secret, or of the setting api-hosts. */
GArray *aj_secret_hosts(const AjRule *rule);

/*
 * The same for a list such as "a.org, http://localhost:4000, b.org/v1/user", which may be NULL.
 * Malformed items are left out.
 */
GArray *aj_secret_hosts_parse(const char *list);

/* The NAME under [secrets] for a member of a file: its last key, with "_" for each other sign. */
char *aj_secret_rule_name(const char *member);

/* The [secrets] rule with exactly this subject, or NULL. */
const AjRule *aj_secret_find(const AjPolicy *policy, const char *subject);

/* The rule that names the command for this secret, or NULL. */
const AjRule *aj_secret_command(const AjPolicy *policy, const AjRule *secret);

/* Whether an [environment] rule of the user's, such as --env NAME, replaces the secret. */
gboolean aj_secret_is_overridden(const AjPolicy *policy, const AjRule *secret);

/* A random stand-in that keeps only the value's well-known prefix. On failure, NULL and errno. */
char *aj_secret_make_placeholder(const char *value);
