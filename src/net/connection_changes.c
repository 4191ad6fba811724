#include "net/connection_changes.h"

#include "policy/change.h"

static void apply_verdict(AjDecider *decider, AjBrokerLink *broker, AjConnection *connection,
                          AjVerdict verdict)
{
    AjQuery query = { .section = AJ_SECTION_NETWORK, .subject = connection->subject };
    AjAction action = aj_connection_to_action(connection, "it was open, and was cut");

    /* The login helper's own have no `network`. To cut a refresh would lose the login. */
    if (connection->network == NULL)
        return;
    if (connection->stages & 1U << AJ_STAGE_QUESTION) {
        if (verdict != AJ_VERDICT_ASK)
            aj_questions_withdraw(decider->questions, &query,
                                  (AjAnswer){ .allowed = verdict == AJ_VERDICT_ALLOW });
    } else if (verdict != AJ_VERDICT_ALLOW) {
        if (connection->stages & 1U << AJ_STAGE_BROKER)
            aj_decide_record(decider, &action, (AjAnswer){ 0 });
        aj_broker_link_cut(broker, connection);
    }
}

/* One answer releases every connection that waits for it, so all get their new rules first. */
void aj_connections_follow(AjEgress *egress, AjBrokerLink *broker)
{
    g_autoptr(GPtrArray) all = aj_connection_table_list(&egress->connections);
    g_autofree AjVerdict *verdicts = g_new(AjVerdict, all->len);

    for (guint i = 0; i < all->len; i++)
        verdicts[i] = aj_egress_judge_again(egress, all->pdata[i]);
    for (guint i = 0; i < all->len; i++)
        apply_verdict(egress->decider, broker, all->pdata[i], verdicts[i]);
}

gboolean aj_connections_use_answer(const AjEgress *egress, const AjRule *revoked)
{
    g_autoptr(GPtrArray) all = aj_connection_table_list(&egress->connections);

    for (guint i = 0; i < all->len; i++) {
        const AjConnection *connection = all->pdata[i];

        if (connection->stages & 1U << AJ_STAGE_BROKER && connection->rule != NULL &&
            connection->rule->verdict == AJ_VERDICT_ASK &&
            aj_revoke_names(revoked, AJ_SECTION_NETWORK, connection->subject))
            return TRUE;
    }
    return FALSE;
}
