/* Matching [network] rules. Nothing here touches the network. */
#pragma once

#include "policy/address_class.h"
#include "policy/policy.h"

typedef struct {
    AjVerdict verdict;      /* AJ_VERDICT_ALLOW, AJ_VERDICT_ASK or AJ_VERDICT_DENY */
    const AjRule *rule;     /* NULL where none matched */
    AjAddressClass guarded; /* the address's class, if the class caused the denial */
} AjDecision;

/* `name` is normalised. */
AjDecision aj_network_judge_name(const AjPolicy *policy, const char *name, guint16 port);

/* The most permissive verdict that any port of `name` would get. */
AjDecision aj_network_judge_lookup(const AjPolicy *policy, const char *name);

/*
 * Whether a name server may be asked about `name`. Only a rule that spells out the name allows it,
 * since the jail could write a message into the part that a wildcard leaves open. In a denial, the
 * rule is one that denies the name or its domain, or NULL.
 */
AjDecision aj_network_judge_records(const AjPolicy *policy, const char *name);

/*
 * Judges an address that the jail dialled. With `name_rule`, the address came from resolving a name
 * that this rule allowed. `own` means that the address is one of this machine's.
 */
AjDecision aj_network_judge_address(const AjPolicy *policy, const AjEndpoint *endpoint,
                                    gboolean own, const AjRule *name_rule);

/* A port on the host's loopback. Only a localhost rule opens it. */
AjDecision aj_network_judge_localhost(const AjPolicy *policy, guint16 port);

/* Whichever of those fits a destination that is localhost, one name or one address. */
AjDecision aj_network_judge_destination(const AjPolicy *policy, const AjDestination *destination,
                                        guint16 port);

/* Whether a rule or an answer for this very port of the host's loopback allows it, or asks. */
gboolean aj_network_names_host_port(const AjPolicy *policy, guint16 port);

/* The ports (guint16) that rules for a host mention, some twice. Port 0 stands for all others. */
GArray *aj_network_ports_of_name(const AjPolicy *policy, const char *name);
GArray *aj_network_ports_of_localhost(const AjPolicy *policy);

/* The most restricted class of address that a rule opens. */
AjAddressClass aj_network_widest_class(const AjRule *rule);
