#include "policy/settings.h"

#include "common/error.h"
#include "common/text.h"
#include "policy/command_options.h"
#include "policy/commands.h"
#include "policy/quantity.h"
#include "policy/resume_options.h"
#include "policy/secrets.h"

#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

typedef struct {
    AjSection section;
    const char *key;
    const char *const *choices; /* the strictest first; NULL for free text */
    AjQuantityParser parse;     /* for a quantity, which may also be "none" */
} Setting;

/* No program can start below the minimum, and the kernel's error would be confusing. */
static gboolean parse_memory(const char *text, gint64 *bytes, GError **error)
{
    return aj_size_parse(text, bytes, error) &&
           (*bytes >= 8 << 20 ||
            aj_fail(error, "'%s' is too little memory; give 8M or more", text));
}

#define IN(name) .section = AJ_SECTION_##name

static const Setting settings[AJ_SETTING_COUNT] = {
    [AJ_SETTING_DESCRIPTION] = { IN(PROFILE), "description" },
    [AJ_SETTING_INCLUDE] = { IN(PROFILE), "include" },
    [AJ_SETTING_COMMAND] = { IN(PROFILE), "command" },
    [AJ_SETTING_COMMAND_OPTIONS] = { IN(PROFILE), "command-options" },
    [AJ_SETTING_SEARCH_PATH] = { IN(PROFILE), "search-path" },
    [AJ_SETTING_INSTALL] = { IN(PROFILE), "install" },
    [AJ_SETTING_NETWORK] = { IN(JAIL), "network", WORDS("none", "allowlist", "host") },
    [AJ_SETTING_GATE] = { IN(JAIL), "gate", WORDS("bpf", "seccomp", "proxy", "auto") },
    [AJ_SETTING_HOME] = { IN(JAIL), "home", WORDS("ephemeral", "persistent") },
    [AJ_SETTING_WORKSPACE] = { IN(JAIL), "workspace", WORDS("review", "direct") },
    [AJ_SETTING_SCRATCH] = { IN(JAIL), "scratch", WORDS("memory", "disk") },
    [AJ_SETTING_NAMESPACES] = { IN(JAIL), "namespaces", WORDS("required", "optional", "off") },
    [AJ_SETTING_ASK] = { IN(JAIL), "ask", WORDS("never", "auto", "wait") },
    [AJ_SETTING_ASK_TIMEOUT] = { IN(JAIL), "ask-timeout", .parse = aj_duration_parse },
    [AJ_SETTING_ASK_ONCE] = { IN(JAIL), "ask-once" },
    [AJ_SETTING_EXPECT_GRANTS] = { IN(JAIL), "expect-grants", WORDS("off", "on") },
    [AJ_SETTING_SYNC_FORBIDS] = { IN(JAIL), "sync-forbids" },
    [AJ_SETTING_TOOL_DIRECTORIES] = { IN(JAIL), "tool-directories" },
    [AJ_SETTING_DERIVE_GRANTS] = { IN(JAIL), "derive-grants", WORDS("off", "on") },
    [AJ_SETTING_INSTALLATION_PARTS] = { IN(JAIL), "installation-parts" },
    [AJ_SETTING_INSTALLATION_SECRETS] = { IN(JAIL), "installation-secrets" },
    [AJ_SETTING_USER_FILES] = { IN(JAIL), "user-files" },
    [AJ_SETTING_LINK_DIRECTORIES] = { IN(JAIL), "link-directories" },
    [AJ_SETTING_BOOKKEEPING] = { IN(JAIL), "bookkeeping" },
    [AJ_SETTING_PER_PROJECT] = { IN(JAIL), "per-project" },
    [AJ_SETTING_NAMED_BY_PROJECT] = { IN(JAIL), "named-by-project" },
    [AJ_SETTING_PROJECT_MEMORY] = { IN(JAIL), "project-memory" },
    [AJ_SETTING_CONVERSATIONS] = { IN(JAIL), "conversations" },
    [AJ_SETTING_CONVERSATION_MEMBERS] = { IN(JAIL), "conversation-members" },
    [AJ_SETTING_RESUME_OPTIONS] = { IN(JAIL), "resume-options" },
    [AJ_SETTING_RESUME_HINT] = { IN(JAIL), "resume-hint" },
    [AJ_SETTING_CACHES] = { IN(JAIL), "caches" },
    [AJ_SETTING_NOTE] = { IN(JAIL), "note" },
    [AJ_SETTING_NOTE_FILES] = { IN(JAIL), "note-files" },
    [AJ_SETTING_SETUP_FILES] = { IN(JAIL), "setup-files" },
    [AJ_SETTING_SETUP_COMMANDS] = { IN(JAIL), "setup-commands" },
    [AJ_SETTING_SETUP_PATHS] = { IN(JAIL), "setup-paths" },
    [AJ_SETTING_SETUP_SERVERS] = { IN(JAIL), "setup-servers" },
    [AJ_SETTING_SETUP_PACKAGES] = { IN(JAIL), "setup-packages" },
    [AJ_SETTING_API_HOSTS] = { IN(JAIL), "api-hosts" },
    [AJ_SETTING_SECRET_HOSTS] = { IN(JAIL), "secret-hosts" },
    [AJ_SETTING_JAVA_STORES] = { IN(JAIL), "java-stores" },
    [AJ_SETTING_DAEMON_SOCKETS] = { IN(JAIL), "daemon-sockets" },
    [AJ_SETTING_SECRETS_SKIP] = { IN(JAIL), "secrets-skip" },
    [AJ_SETTING_CHECKPOINTS] = { IN(JAIL), "checkpoints", WORDS("on", "off") },
    [AJ_SETTING_CHECKPOINTS_BEFORE] = { IN(JAIL), "checkpoints-before" },
    [AJ_SETTING_CHECKPOINTS_EVERY] = { IN(JAIL), "checkpoints-every", .parse = aj_duration_parse },
    [AJ_SETTING_CHECKPOINTS_SKIP] = { IN(JAIL), "checkpoints-skip" },
    [AJ_SETTING_MEMORY] = { IN(LIMITS), "memory", .parse = parse_memory },
    [AJ_SETTING_CPUS] = { IN(LIMITS), "cpus", .parse = aj_cpus_parse },
    [AJ_SETTING_TASKS] = { IN(LIMITS), "tasks", .parse = aj_tasks_parse },
    [AJ_SETTING_TIME] = { IN(LIMITS), "time", .parse = aj_duration_parse },
    [AJ_SETTING_SCRATCH_SIZE] = { IN(LIMITS), "scratch", .parse = aj_size_parse },
    [AJ_SETTING_CHECKPOINTS_SIZE] = { IN(LIMITS), "checkpoints", .parse = aj_size_parse },
};

static gboolean parse_choice(const Setting *setting, AjRule *rule, GError **error)
{
    g_autofree char *written = g_steal_pointer(&rule->value);

    rule->value = g_ascii_strdown(written, -1);
    for (rule->number = 0; setting->choices[rule->number] != NULL; rule->number++)
        if (strcmp(setting->choices[rule->number], rule->value) == 0)
            return TRUE;

    g_autofree char *choices = g_strjoinv(", ", (char **)setting->choices);
    return aj_fail(error, "unknown value '%s' for %s; did you mean '%s'? (it takes: %s)", written,
                   setting->key, aj_text_nearest(written, setting->choices), choices);
}

static gboolean check_absolute(const AjRule *rule, GError **error)
{
    g_auto(GStrv) paths = aj_setting_split(rule);

    for (char **path = paths; *path != NULL; path++)
        if (!g_path_is_absolute(*path))
            return aj_fail(error, "'%s' is not an absolute path; start it with /", *path);
    return TRUE;
}

static gboolean parse_value(AjSetting setting, AjRule *rule, GError **error)
{
    g_auto(GStrv) words = NULL;

    if (settings[setting].choices != NULL)
        return parse_choice(&settings[setting], rule, error);

    if (setting == AJ_SETTING_COMMAND && !g_shell_parse_argv(rule->value, NULL, &words, NULL))
        return aj_fail(error, "the command is empty or has an open quote; write it as for a shell");
    if (setting == AJ_SETTING_COMMAND_OPTIONS)
        return aj_command_options_check(rule, error);
    if (setting == AJ_SETTING_RESUME_OPTIONS)
        return aj_resume_options_check(rule, error);
    if (setting == AJ_SETTING_CHECKPOINTS_BEFORE)
        return aj_commands_check_destroying(rule, error);
    if (setting == AJ_SETTING_API_HOSTS)
        return aj_secret_check_api_hosts(rule, error);
    if (setting == AJ_SETTING_SECRET_HOSTS)
        return aj_secret_check_known_hosts(rule, error);
    if (setting == AJ_SETTING_DAEMON_SOCKETS)
        return check_absolute(rule, error);
    if (settings[setting].parse == NULL)
        return TRUE;

    rule->number = AJ_NO_LIMIT;
    return g_ascii_strcasecmp(rule->value, "none") == 0 ||
           settings[setting].parse(rule->value, &rule->number, error);
}

gboolean aj_setting_parse(const char *key, const char *value, AjRule *rule, GError **error)
{
    const char *keys[AJ_SETTING_COUNT + 1] = { NULL };
    gsize count = 0;

    rule->subject = g_ascii_strdown(key, -1);
    rule->value = g_strdup(value);
    for (AjSetting setting = 0; setting < AJ_SETTING_COUNT; setting++) {
        if (aj_rule_is_setting(rule, setting))
            return parse_value(setting, rule, error);
        if (settings[setting].section == rule->section)
            keys[count++] = settings[setting].key;
    }

    return aj_fail(error, "unknown key '%s' in [%s]; did you mean '%s'?", key,
                   aj_section_name(rule->section), aj_text_nearest(key, keys));
}

const char *aj_setting_key(AjSetting setting)
{
    return settings[setting].key;
}

AjSection aj_setting_section(AjSetting setting)
{
    return settings[setting].section;
}

gboolean aj_rule_is_setting(const AjRule *rule, AjSetting setting)
{
    return rule->section == settings[setting].section &&
           strcmp(rule->subject, settings[setting].key) == 0;
}

const AjRule *aj_rules_find_setting(const GPtrArray *rules, AjSetting setting)
{
    for (guint i = 0; i < rules->len; i++)
        if (aj_rule_is_setting(rules->pdata[i], setting))
            return rules->pdata[i];
    return NULL;
}
