#include "plan/derived_variables.h"

#include <unistd.h>

#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "plan/derived.h"
#include "plan/environment.h"
#include "plan/installation.h"
#include "policy/lookup.h"
#include "policy/secret_names.h"
#include "policy/secrets.h"

enum {
    MAX_SETTING_LENGTH = 32,
};

static gboolean is_plain_setting(const char *name, const char *value)
{
    static const char anywhere[] = "(?i)true|false|yes|no|on|off|always|never|auto|none|"
                                   "-?\\d{1,2}(\\.\\d{1,2})?|\\d{1,4}(ms|[smhd%]|[kmg]i?b?)";
    /* A longer number could be a PIN or an account's, so it passes only as a quantity. */
    static const char quantities[] =
        ".*(TIMEOUT|SIZE|LIMIT|(?<!AC)COUNT|TOKENS|THREADS|WORKERS|JOBS|PROCS|RETRIES|INTERVAL|"
        "DELAY|"
        "LENGTH|DEPTH|WIDTH|HEIGHT|BYTES|MEMORY|THRESHOLD|CONCURRENCY|WINDOW|HASHSEED|"
        "_(MAX|MIN|MS|SECS?|SECONDS|TTL|[KMG]B|PCT|PERCENT|COLUMNS|LINES))_.*|_PORT_";
    static const char numbers[] = "(?i)-?\\d{1,9}(\\.\\d{1,3})?(ms|[smhd%]|[kmg]i?b?)?";
    /* A word could be a password, so it passes only as a choice, such as a version to run. */
    static const char choices[] = ".*_(VERSION|TOOLCHAIN|ENV|LEVEL|LOG|MODE|COLOU?R|BACKTRACE)_";
    static const char words[] = "(?i)([a-z]{1,12}\\d{0,3}|\\d{1,4}([a-z]{1,2}\\d{0,2})?)"
                                "([-_.:+@]([a-z]{1,12}\\d{0,3}|\\d{1,4}([a-z]{1,2}\\d{0,2})?))*";
    /* Numbers that are personal, or that stand for a process, a port or a file that stays out. */
    static const char withheld[] =
        ".*_(PIN|OTP|TOTP|PASSCODE|PW|PWD|PSK|SALT|CVV|CVC|SSN)_.*|.*_(CODE|ACCOUNT|NUMBER|PHONE|"
        "[PUG]?ID|WINDOWID|FDS?|DESCRIPTOR|VTNR|SHLVL|DISPLAY)_+|.+_PORT_|"
        "_(GIT_CONFIG_(COUNT|KEY|VALUE)|WATCHDOG|AGENTJAIL)_.*";

    if (strlen(value) > MAX_SETTING_LENGTH || strchr(value, '/') != NULL)
        return FALSE;

    g_autofree char *marked = aj_name_mark_words(name);
    return (aj_text_matches(anywhere, value) ||
            (aj_text_matches(numbers, value) && aj_text_matches(quantities, marked)) ||
            (aj_text_matches(choices, marked) && aj_text_matches(words, value) &&
             aj_secret_prefix_length(value) == 0)) &&
           !aj_text_matches(withheld, marked);
}

static gboolean holds_derived_grant(const AjFileMap *map, const char *directory)
{
    for (guint i = 0; i < map->candidates->len; i++) {
        const AjGrant *grant = map->candidates->pdata[i];

        if (grant->is_derived && aj_path_beneath(grant->named, directory) != NULL)
            return TRUE;
    }
    return FALSE;
}

static gboolean names_what_jail_has(AjPlan *plan, const char *name, const char *value)
{
    static const char places[] =
        "\\w*(HOME|ROOT|_DIR|_PREFIX|_INSTALL|_ENV|_CONFIG(_GLOBAL|_SYSTEM|_FILE)?)";
    g_auto(AjResolved) place = { 0 };

    if (*value != '/' || !aj_text_matches(places, name))
        return FALSE;
    aj_resolve(plan->files->resolver, value, &place);

    /* Programs write there too, and the jail can do so only under a dot-directory or by a copy. */
    if (g_str_has_prefix(name, "XDG_"))
        return (strstr(value, "/.") != NULL || strcmp(name, "XDG_CONFIG_HOME") == 0) &&
               holds_derived_grant(plan->files, value);
    if (g_hash_table_contains(plan->files->installations, place.real))
        return place.links->len == 0 || holds_derived_grant(plan->files, value);
    if (!aj_derived_is_visible(plan, value))
        return FALSE;
    /* A directory that only you can write may be a cache, which the program could not fill. */
    return (!S_ISDIR(place.status.st_mode) ||
            aj_file_map_lookup(plan->files, place.real)->is_derived ||
            !aj_tree_access(place.real, W_OK) ||
            aj_installation_classify(plan, place.real) != AJ_INSTALLATION_NONE) &&
           (place.links->len == 0 || aj_derived_offer(plan, value, "named by a variable"));
}

static void pass(AjPlan *plan, const char *name, const char *value)
{
    const char *reason = *value == '/' ? "it names what the jail has" : "a plain setting";
    AjRule *rule = g_new(AjRule, 1);

    *rule = (AjRule){ .section = AJ_SECTION_ENVIRONMENT,
                      .subject = g_strdup(name),
                      .verdict = AJ_VERDICT_PASS,
                      .origin = { reason, 0, AJ_LAYER_IMPLIED } };
    g_ptr_array_add(plan->files->implied_rules, rule);
    aj_environment_set(&plan->environment, name, value);
}

void aj_derived_variables_pass(AjPlan *plan)
{
    const AjPolicy *policy = plan->policy;

    for (char **entry = policy->context->environment; *entry != NULL; entry++) {
        const char *equals = strchr(*entry, '=');
        g_autofree char *name = equals == NULL ? NULL : g_strndup(*entry, equals - *entry);

        if (name != NULL && *name != '\0' && aj_policy_variable_rule(policy, name) == NULL &&
            g_environ_getenv(plan->environment, name) == NULL &&
            (is_plain_setting(name, equals + 1) || names_what_jail_has(plan, name, equals + 1)) &&
            !aj_name_looks_secret(name) && aj_secret_find(policy, name) == NULL)
            pass(plan, name, equals + 1);
    }
}
