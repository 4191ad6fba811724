/* The keys of [profile], [jail] and [limits]. */
#pragma once

#include "policy/rule.h"

typedef enum {
    AJ_SETTING_DESCRIPTION,
    AJ_SETTING_INCLUDE,
    AJ_SETTING_COMMAND,
    AJ_SETTING_COMMAND_OPTIONS,
    AJ_SETTING_SEARCH_PATH,
    AJ_SETTING_INSTALL,
    AJ_SETTING_NETWORK,
    AJ_SETTING_GATE,
    AJ_SETTING_HOME,
    AJ_SETTING_WORKSPACE,
    AJ_SETTING_SCRATCH,
    AJ_SETTING_NAMESPACES,
    AJ_SETTING_ASK,
    AJ_SETTING_ASK_TIMEOUT,
    AJ_SETTING_EXPECT_GRANTS, /* 0 or 1 */
    AJ_SETTING_SYNC_FORBIDS,
    AJ_SETTING_TOOL_DIRECTORIES,
    AJ_SETTING_DERIVE_GRANTS, /* 0 or 1 */
    AJ_SETTING_INSTALLATION_PARTS,
    AJ_SETTING_INSTALLATION_SECRETS,
    AJ_SETTING_USER_FILES,
    AJ_SETTING_LINK_DIRECTORIES,
    AJ_SETTING_BOOKKEEPING,
    AJ_SETTING_PER_PROJECT,
    AJ_SETTING_NAMED_BY_PROJECT,
    AJ_SETTING_CACHES,
    AJ_SETTING_NOTE,
    AJ_SETTING_NOTE_FILES,
    AJ_SETTING_SETUP_FILES,
    AJ_SETTING_SETUP_COMMANDS,
    AJ_SETTING_SETUP_PATHS,
    AJ_SETTING_SETUP_SERVERS,
    AJ_SETTING_SETUP_PACKAGES,
    AJ_SETTING_API_HOSTS,
    AJ_SETTING_SECRET_HOSTS,
    AJ_SETTING_JAVA_STORES,
    AJ_SETTING_DAEMON_SOCKETS,
    AJ_SETTING_SECRETS_SKIP,
    AJ_SETTING_CHECKPOINTS,
    AJ_SETTING_CHECKPOINTS_BEFORE,
    AJ_SETTING_CHECKPOINTS_EVERY,
    AJ_SETTING_CHECKPOINTS_SKIP,
    AJ_SETTING_MEMORY,
    AJ_SETTING_CPUS,
    AJ_SETTING_TASKS,
    AJ_SETTING_TIME,
    AJ_SETTING_SCRATCH_SIZE,
    AJ_SETTING_CHECKPOINTS_SIZE,
    AJ_SETTING_COUNT,
} AjSetting;

/* The values of settings with choices, in the order of the table in settings.c. */
typedef enum {
    AJ_NETWORK_NONE,
    AJ_NETWORK_ALLOWLIST,
    AJ_NETWORK_HOST,
} AjNetworkMode;

enum {
    AJ_GATE_BPF,
    AJ_GATE_SECCOMP,
    AJ_GATE_PROXY,
    AJ_GATE_AUTO,
};

enum {
    AJ_NAMESPACES_REQUIRED,
    AJ_NAMESPACES_OPTIONAL,
    AJ_NAMESPACES_OFF,
};

enum {
    AJ_HOME_EPHEMERAL,
    AJ_HOME_PERSISTENT,
};

enum {
    AJ_WORKSPACE_REVIEW,
    AJ_WORKSPACE_DIRECT,
};

enum {
    AJ_SCRATCH_MEMORY,
    AJ_SCRATCH_DISK,
};

enum {
    AJ_ASK_NEVER,
    AJ_ASK_AUTO,
    AJ_ASK_WAIT,
};

enum {
    AJ_CHECKPOINTS_ON,
    AJ_CHECKPOINTS_OFF,
};

#define AJ_NO_LIMIT G_MAXINT64

/* Fills in the subject, value and number of a rule whose section is set. */
gboolean aj_setting_parse(const char *key, const char *value, AjRule *rule, GError **error);

const char *aj_setting_key(AjSetting setting);
AjSection aj_setting_section(AjSetting setting);
gboolean aj_rule_is_setting(const AjRule *rule, AjSetting setting);

const AjRule *aj_rules_find_setting(const GPtrArray *rules, AjSetting setting);
