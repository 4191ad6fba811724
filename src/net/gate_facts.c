#include "net/gate_facts.h"

#include "common/error.h"

static gboolean update(const AjEgress *egress, const AjGateFact *fact)
{
    AjGate *gate = egress->gate;

    return gate == NULL || gate->update == NULL || gate->update(gate, fact);
}

void aj_gate_tell(const AjEgress *egress, const AjGateFact *fact)
{
    if (!update(egress, fact))
        aj_summary_add_warning(egress->decider->summary,
                               "the gate's maps could not be kept up, so it refused too much: %s",
                               g_strerror(errno));
}

static AjGateFact make_verdict(const AjEgress *egress, const AjEndpoint *destination)
{
    return (AjGateFact){ AJ_FACT_VERDICT, *destination,
                         .verdict = aj_egress_foresee(egress, destination) };
}

void aj_gate_tell_answer(const AjEgress *egress, const AjEndpoint *destination)
{
    g_autofree char *key = aj_endpoint_format(destination);
    AjGateFact fact = make_verdict(egress, destination);

    g_hash_table_replace(egress->answered, g_steal_pointer(&key),
                         g_memdup2(destination, sizeof *destination));
    aj_gate_tell(egress, &fact);
}

gboolean aj_gate_tell_all(const AjEgress *egress, GError **error)
{
    g_autoptr(GList) answered = g_hash_table_get_values(egress->answered);
    g_autoptr(GArray) published = aj_ports_in_use(egress->ports);
    gboolean is_told = update(egress, &(AjGateFact){ .kind = AJ_FACT_POLICY });

    for (const GList *each = answered; each != NULL && is_told; each = each->next) {
        AjGateFact fact = make_verdict(egress, each->data);

        is_told = update(egress, &fact);
    }
    for (guint i = 0; i < published->len && is_told; i++) {
        AjEndpoint port = { aj_loopback_v4, g_array_index(published, guint16, i) };

        is_told =
            update(egress, &(AjGateFact){ AJ_FACT_VERDICT, port, .verdict = AJ_VERDICT_DENY });
    }
    return is_told || aj_fail_errno(error, "cannot fill the gate's maps");
}
