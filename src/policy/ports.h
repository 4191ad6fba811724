/* Rules under [ports]. `number` is the jail's port, and `destination.port` is the host's. */
#pragma once

#include "policy/policy.h"

/* Reads the subject of a rule that has its verdict. */
gboolean aj_port_rule_read(const char *text, AjRule *rule, GError **error);

/* Whether any free port of the host will do, if the rule's own is taken or is 0. */
gboolean aj_port_rule_may_move(const AjRule *rule);

/* The rule or remembered answer for a server on this port of the jail, or NULL. */
const AjRule *aj_port_rule_find(const AjPolicy *policy, guint16 port);
