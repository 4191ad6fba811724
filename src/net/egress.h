/* Applies [network] to connections and resolved addresses, through the decider. */
#pragma once

#include "net/connection.h"
#include "net/names.h"
#include "net/ports.h"

/* The state that the files of net/ share. */
typedef struct {
    AjDecider *decider;
    AjGate *gate; /* NULL with gate = proxy */
    AjPorts *ports;
    AjNames *names;
    GHashTable *answered; /* as text → AjEndpoint, for each that has had a standing answer */
    AjConnectionTable connections;
    guint capacity; /* how many connections the broker can carry at once */
    struct AjLoginLink *logins;
} AjEgress;

/* Names the rule that would allow `subject`, or the option that overrides every such rule. */
char *aj_egress_make_cure(const char *subject, const AjRule *rule, gboolean needs_private);

/* Records that datagrams to an address did not leave the jail. */
void aj_egress_refuse_udp(const AjEgress *egress, const AjDial *dial);

/* Judges a TCP dial before its name is resolved. Returns NULL, and records it, if it is refused. */
AjConnection *aj_egress_admit(const AjEgress *egress, const AjDial *dial);

/* The verdict that a dial would get now, from the rules and the run's answers. Records nothing. */
AjVerdict aj_egress_foresee(const AjEgress *egress, const AjEndpoint *destination);

/* Whether a dial to a loopback address goes to the host's server, and not to the jail's. */
gboolean aj_egress_leads_to_host(const AjEgress *egress, const AjEndpoint *dialled);

/* Whether a dial is for a published port of localhost, which never leads to the host. */
gboolean aj_egress_leads_back(const AjEgress *egress, const AjEndpoint *destination);

/* Whether a dial is for a port of localhost that is not denied, but has no server on the host. */
gboolean aj_egress_leads_nowhere(const AjEgress *egress, const AjEndpoint *destination);

/* Judges a connection in progress by the present rules and answers, and updates its rule. */
AjVerdict aj_egress_judge_again(const AjEgress *egress, AjConnection *connection);

/* Drops the addresses that the name may not lead to, and returns how many are left. */
guint aj_egress_filter_addresses(const AjEgress *egress, AjConnection *connection,
                                 AjAddress *addresses, guint count);

/* TRUE only if every address is allowed, since an upstream proxy picks one by itself. */
gboolean aj_egress_permit_proxy(const AjEgress *egress, AjConnection *connection,
                                const AjAddress *addresses, guint count);

/* `failure`, which may be NULL, says why the allowed connection could not be made. */
void aj_egress_record_allowed(const AjEgress *egress, const AjConnection *connection,
                              const char *failure);

/* Records that the broker cut a connection whose TLS hello or HTTP head named the host `other`. */
void aj_egress_record_wrong_name(const AjEgress *egress, const AjConnection *connection,
                                 const char *other);
