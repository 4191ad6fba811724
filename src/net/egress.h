/* The verdicts on lookups and connections, each logged, and each refusal given its cure. */
#pragma once

#include "decide/audit.h"
#include "decide/questions.h"
#include "net/gate/gate.h"
#include "net/names.h"
#include "policy/network.h"

typedef struct {
    const AjPolicy *policy;
    AjAudit *audit;
    AjSummary *summary;
    AjQuestions *questions;
    AjNames *names;
} AjEgress;

/* A connection that is not refused, as far as can be known before its name is resolved. */
typedef struct {
    AjDial dial;
    char *name; /* NULL where an address or localhost was dialled */
    char *subject;
    const AjRule *rule;
    gboolean needs_answer;
    const char *answered_by;
} AjConnection;

void aj_connection_free(AjConnection *passage);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjConnection, aj_connection_free)

/* `asked` is the text of the query, unchecked. FALSE means "no such name". */
gboolean aj_egress_answer_lookup(const AjEgress *egress, const char *asked, AjAddress *address);

/* NULL where it is refused. Only a refusal is logged. */
AjConnection *aj_egress_admit(const AjEgress *egress, const AjDial *dial);

/* The question for a passage that needs an answer. It borrows from the passage. */
AjQuery aj_connection_query(const AjConnection *passage);

/* Gives it its answer, and logs a no. */
gboolean aj_egress_apply_answer(const AjEgress *egress, AjConnection *passage, AjAnswer answer);

/* Drops the addresses that the name may not lead to, and returns how many are left. */
guint aj_egress_filter_addresses(const AjEgress *egress, const AjConnection *passage,
                                 AjAddress *addresses, guint count);

/* A proxy picks the address by itself, so all that are known here must pass. There may be none. */
gboolean aj_egress_permit_proxy(const AjEgress *egress, const AjConnection *passage,
                                const AjAddress *addresses, guint count);

/* `failure` says why it did not come up all the same, and may be NULL. */
void aj_egress_log_allowed(const AjEgress *egress, const AjConnection *passage,
                           const char *failure);

void aj_egress_log_wrong_name(const AjEgress *egress, const AjConnection *passage,
                              const char *other);
