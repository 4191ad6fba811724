/* Grants and revokes: each makes a new policy from a running jail's. */
#pragma once

#include "policy/policy.h"

/* Fails for a kind of rule that only a start can apply, such as a limit. */
gboolean aj_rule_check_grantable(const AjRule *rule, GError **error);

/* Whether `revoke`, given the rule `revoked`, takes `rule` back. Profiles' rules never are. */
gboolean aj_rule_is_revoked_by(const AjRule *rule, const AjRule *revoked);

/* Whether `revoked` names this subject. A host without a port names all of its ports. */
gboolean aj_revoke_names(const AjRule *revoked, AjSection section, const char *subject);

/*
 * The option that stands for the rule, such as "--read /srv/data". It is safe to paste into a
 * shell, and differs for any two rules, even after aj_text_escape().
 */
char *aj_rule_format_option(const AjRule *rule);

/* Parses a rule that is granted now. It counts as an option, whose text is its origin. */
AjRule *aj_read_grant(AjSection section, const char *subject, const char *value,
                      const AjContext *context, GError **error);

/*
 * Returns a new policy with `granted` added and `revoked` taken back; either may be NULL. It copies
 * the rules that it adds. Every rule stays valid for as long as any policy of the run is.
 */
AjPolicy *aj_policy_change(const AjPolicy *policy, const GPtrArray *granted,
                           const GPtrArray *revoked, GError **error);

/* Whether the rules or answers of a section differ between two policies of one run. */
gboolean aj_policy_differs(const AjPolicy *a, const AjPolicy *b, AjSection section);

/* The rule that has won the place that `rule` would take, or NULL. */
const AjRule *aj_policy_find_rival(const AjPolicy *policy, const AjRule *rule);
