/* Parsing a profile, or an option, into rules. */
#pragma once

#include "policy/context.h"
#include "policy/rule.h"

enum {
    AJ_MAX_PROFILE_BYTES = 1024 * 1024,
    AJ_MAX_RULES = 10000,
};

/* The rules of one file, in order. Includes are returned, not followed. */
GPtrArray *aj_read_profile(const char *bytes, gsize length, const char *file, AjLayer layer,
                           const AjContext *context, GError **error);

/* Parses one rule. *rule is NULL if the rule uses an unset variable, and so is skipped. */
gboolean aj_read_rule(AjSection section, const char *subject, const char *value,
                      const AjOrigin *origin, const AjContext *context, AjRule **rule,
                      GError **error);
