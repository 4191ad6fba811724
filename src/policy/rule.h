/* One line of policy, with the place it came from. */
#pragma once

#include "policy/destination.h"

typedef enum {
    AJ_SECTION_PROFILE,
    AJ_SECTION_JAIL,
    AJ_SECTION_FILESYSTEM,
    AJ_SECTION_NETWORK,
    AJ_SECTION_PORTS,
    AJ_SECTION_ENVIRONMENT,
    AJ_SECTION_COMMANDS,
    AJ_SECTION_SECRETS,
    AJ_SECTION_LOGINS,
    AJ_SECTION_HTTP,
    AJ_SECTION_SERVICES,
    AJ_SECTION_SYSCALLS,
    AJ_SECTION_LIMITS,
    AJ_SECTION_COUNT,
} AjSection;

/* Within each section, the strictest comes first. */
typedef enum {
    AJ_VERDICT_NONE, /* a setting has a value instead */

    AJ_VERDICT_HIDE,
    AJ_VERDICT_PRIVATE,
    AJ_VERDICT_REDACT,
    AJ_VERDICT_PROTECT,
    AJ_VERDICT_READ,
    AJ_VERDICT_COPY,
    AJ_VERDICT_LOGIN,
    AJ_VERDICT_SYNC,
    AJ_VERDICT_WATCH, /* changes no access */
    AJ_VERDICT_WRITE,

    AJ_VERDICT_DENY,
    AJ_VERDICT_ASK,
    AJ_VERDICT_ALLOW,
    AJ_VERDICT_ALLOW_PRIVATE,

    AJ_VERDICT_PUBLISH,

    AJ_VERDICT_DROP,
    AJ_VERDICT_SET,
    AJ_VERDICT_PASS,
} AjVerdict;

typedef enum {
    AJ_LAYER_IMPLIED, /* what agentjail adds by itself */
    AJ_LAYER_BASE,
    AJ_LAYER_PROFILES,
    AJ_LAYER_CONFIG,
    AJ_LAYER_PROJECT,
    AJ_LAYER_GRANTS, /* kept by `grant --always` */
    AJ_LAYER_OPTIONS,
    AJ_LAYER_ANSWERS, /* not layered: each replaces only an `ask` */
} AjLayer;

typedef struct {
    const char *file; /* interned; if `line` is 0, an option or a reason instead */
    guint line;
    AjLayer layer;
} AjOrigin;

typedef struct {
    AjSection section;
    char *subject; /* canonical; a path is an absolute glob */
    AjVerdict verdict;
    char *value;   /* a setting's value, or the text after `set` */
    gint64 number; /* a setting's choice or quantity (less is stricter), or the jail's port */
    AjDestination destination; /* under [ports], only the host's port */
    GStrv words;               /* a command's words, or an HTTP method and path */
    AjOrigin origin;
    gboolean overrides; /* beats every rule that it covers, however specific */
} AjRule;

void aj_rule_free(AjRule *rule);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjRule, aj_rule_free)

/* Whether `rule` beats `earlier`, which may be NULL, where both match. */
gboolean aj_rule_beats(const AjRule *rule, guint specificity, const AjRule *earlier,
                       guint earlier_specificity);

/* Of the rules in one section that have the same key, only one takes effect. */
const char *aj_rule_key(const AjRule *rule);
gboolean aj_rule_has_same_key(const AjRule *a, const AjRule *b);

/* Whether two rules say the same, wherever they come from. */
gboolean aj_rule_equal(const AjRule *a, const AjRule *b);

/* Whether the rule comes from agentjail itself, and not from the user. */
gboolean aj_rule_is_built_in(const AjRule *rule);

/* The text before and after the "=", as it would stand in a profile. */
char *aj_rule_format_subject(const AjRule *rule);
char *aj_rule_format_value(const AjRule *rule);

/* "FILE:LINE", or the option. */
char *aj_origin_format(const AjOrigin *origin);

/* "SUBJECT = VERDICT (ORIGIN)", or the option alone. */
char *aj_rule_describe(const AjRule *rule);

const char *aj_verdict_name(AjVerdict verdict);
const char *aj_section_name(AjSection section);
gboolean aj_section_parse(const char *name, AjSection *section, GError **error);
