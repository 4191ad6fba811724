#include "net/egress.h"

#include "common/interfaces.h"
#include "common/text.h"
#include "host/loopback.h"
#include "net/listeners.h"
#include "policy/change.h"
#include "policy/network.h"

enum {
    LONGEST_QUOTATION = 100,
};

static const char *const class_names[] = {
    [AJ_ADDRESS_PUBLIC] = NULL,
    [AJ_ADDRESS_PRIVATE] = "a private address",
    [AJ_ADDRESS_LINK_LOCAL] = "a link-local address",
};

char *aj_egress_make_cure(const char *subject, const AjRule *rule, gboolean needs_private)
{
    const char *quote = *subject == '[' ? "'" : "";
    const char *port = strchr(subject, ':') == NULL ? " (add :PORT for SSH and the like)" : "";

    if (rule != NULL && rule->overrides)
        return g_strdup_printf("to allow it, leave out %s", rule->origin.file);
    if (needs_private)
        return g_strdup_printf("to allow it%s, under [network]: %s = allow private", port, subject);
    return g_strdup_printf("to allow it%s: --allow %s%s%s, or under [network]: %s = allow", port,
                           quote, subject, quote, subject);
}

static const char *find_warning(AjAddressClass class)
{
    return class == AJ_ADDRESS_LINK_LOCAL ? "is link-local, where clouds hand out credentials"
                                          : NULL;
}

/* In these two, `name` is what the destination's address stands for, or NULL. */
static char *make_subject(const char *name, const AjEndpoint *destination)
{
    if (name == NULL && !aj_loopback_holds(&destination->address))
        return aj_endpoint_format(destination);
    return g_strdup_printf("%s:%u", name != NULL ? name : "localhost", destination->port);
}

static AjDecision judge(const AjEgress *egress, const char *name, const AjEndpoint *destination)
{
    const AjPolicy *policy = aj_decider_policy(egress->decider);

    if (name != NULL)
        return aj_network_judge_name(policy, name, destination->port);
    if (aj_loopback_holds(&destination->address))
        return aj_network_judge_localhost(policy, destination->port);
    return aj_network_judge_address(policy, destination, aj_interfaces_have(&destination->address),
                                    NULL);
}

static AjVerdict apply_answers(const AjEgress *egress, AjVerdict verdict, const char *subject)
{
    AjQuery query = { .section = AJ_SECTION_NETWORK, .subject = subject };
    AjAnswer answer;

    if (verdict != AJ_VERDICT_ASK ||
        !aj_questions_answer_now(egress->decider->questions, &query, &answer) ||
        !answer.is_standing)
        return verdict;
    return answer.allowed ? AJ_VERDICT_ALLOW : AJ_VERDICT_DENY;
}

AjVerdict aj_egress_foresee(const AjEgress *egress, const AjEndpoint *destination)
{
    const char *name = aj_names_find(egress->names, &destination->address);
    g_autofree char *subject = make_subject(name, destination);

    if (aj_egress_leads_back(egress, destination))
        return AJ_VERDICT_DENY;
    return apply_answers(egress, judge(egress, name, destination).verdict, subject);
}

/* This must agree with route() in gate.bpf.c. The order keeps the jail's own servers fast. */
gboolean aj_egress_leads_to_host(const AjEgress *egress, const AjEndpoint *dialled)
{
    guint16 port = dialled->port;
    AjEndpoint destination = { aj_loopback_v4, port };

    if (judge(egress, NULL, &destination).verdict == AJ_VERDICT_DENY ||
        aj_ports_jail_listens(egress->ports, port) || !aj_host_serves(dialled) ||
        (!aj_loopback_is_localhost(&dialled->address) &&
         aj_listeners_have_at(aj_ports_jail_listeners(egress->ports), dialled)))
        return FALSE;

    AjVerdict verdict = aj_egress_foresee(egress, &destination);
    return verdict == AJ_VERDICT_ALLOW ||
           (verdict == AJ_VERDICT_ASK && aj_questions_can_ask(egress->decider->questions));
}

gboolean aj_egress_leads_back(const AjEgress *egress, const AjEndpoint *destination)
{
    g_autoptr(GArray) published =
        aj_loopback_holds(&destination->address) ? aj_ports_in_use(egress->ports) : NULL;

    for (guint i = 0; published != NULL && i < published->len; i++)
        if (g_array_index(published, guint16, i) == destination->port)
            return TRUE;
    return FALSE;
}

gboolean aj_egress_leads_nowhere(const AjEgress *egress, const AjEndpoint *destination)
{
    return aj_loopback_holds(&destination->address) &&
           judge(egress, NULL, destination).verdict != AJ_VERDICT_DENY &&
           !aj_host_serves(destination) && aj_listeners_can_be_found();
}

void aj_egress_refuse_udp(const AjEgress *egress, const AjDial *dial)
{
    AjDecision decision = judge(egress, NULL, &dial->destination);
    g_autofree char *subject = make_subject(NULL, &dial->destination);
    /* The log names the rule only if it would have refused TCP too. */
    AjAction action = { AJ_SECTION_NETWORK,
                        decision.verdict == AJ_VERDICT_DENY ? decision.rule : NULL, subject,
                        dial->program, .reason = "UDP" };

    aj_decide_forbid(egress->decider, action, "that was UDP, which the allowlist never lets out",
                     NULL);
}

AjConnection *aj_egress_admit(const AjEgress *egress, const AjDial *dial)
{
    if (dial->destination.port == 0)
        return NULL;

    g_autoptr(AjConnection) connection = aj_connection_new(dial);

    connection->name = g_strdup(aj_names_find(egress->names, &dial->destination.address));
    connection->subject = make_subject(connection->name, &dial->destination);

    AjDecision decision = judge(egress, connection->name, &dial->destination);

    /* Nobody is asked about a server that is not there. */
    if (aj_egress_leads_back(egress, &dial->destination) ||
        (decision.verdict == AJ_VERDICT_ASK && aj_egress_leads_nowhere(egress, &dial->destination)))
        return NULL;

    connection->rule = decision.rule;
    connection->cure = aj_egress_make_cure(connection->subject, decision.rule, FALSE);

    AjAction action = aj_connection_to_action(connection, class_names[decision.guarded]);
    AjAnswer answer;

    action.warning = find_warning(decision.guarded);
    if (!aj_decide_now(egress->decider, &action, &answer))
        connection->needs_answer = TRUE;
    else if (answer.allowed)
        connection->answered_by = answer.by;
    else
        return NULL;
    return g_steal_pointer(&connection);
}

static void refuse_address(const AjEgress *egress, const AjConnection *connection,
                           const AjEndpoint *endpoint, const AjDecision *decision)
{
    const char *class = class_names[decision->guarded];
    g_autofree char *address = aj_address_format(&endpoint->address);
    g_autofree char *by_address = aj_endpoint_format(endpoint);
    g_autofree char *reason = g_strdup_printf("it resolves to %s, %s", address,
                                              class != NULL ? class : "which is denied");
    g_autofree char *cure = decision->guarded == AJ_ADDRESS_PRIVATE
                                ? aj_egress_make_cure(connection->subject, NULL, TRUE)
                                : aj_egress_make_cure(by_address, decision->rule, FALSE);
    g_autofree char *both = g_strdup_printf("%s; %s", reason, cure);
    AjAction action = aj_connection_to_action(connection, reason);

    action.rule = decision->rule;
    action.cure = both;
    action.warning = find_warning(decision->guarded);
    action.needs_private = TRUE;
    aj_decide_record(egress->decider, &action, (AjAnswer){ .by = connection->answered_by });
}

static AjDecision judge_resolved(const AjEgress *egress, const AjConnection *connection,
                                 const AjEndpoint *endpoint)
{
    return aj_network_judge_address(aj_decider_policy(egress->decider), endpoint,
                                    aj_interfaces_have(&endpoint->address), connection->rule);
}

AjVerdict aj_egress_judge_again(const AjEgress *egress, AjConnection *connection)
{
    const AjRule *revoked = egress->decider->run->revoked;
    AjDecision decision = judge(egress, connection->name, &connection->dial.destination);
    AjVerdict verdict = apply_answers(egress, decision.verdict, connection->subject);

    /* An "allow once" lasts until a rule takes its place, or it is revoked. */
    connection->is_allowed_once =
        connection->is_allowed_once && decision.verdict == AJ_VERDICT_ASK &&
        (revoked == NULL || !aj_revoke_names(revoked, AJ_SECTION_NETWORK, connection->subject));
    connection->rule = decision.rule;

    /* Only the broker knows which address is in use, so all must still be allowed. */
    for (guint i = 0; i < connection->addresses->len; i++) {
        AjEndpoint endpoint = { g_array_index(connection->addresses, AjAddress, i),
                                connection->dial.destination.port };

        if (judge_resolved(egress, connection, &endpoint).verdict != AJ_VERDICT_ALLOW)
            return AJ_VERDICT_DENY;
    }
    return connection->is_allowed_once ? AJ_VERDICT_ALLOW : verdict;
}

static void keep_addresses(AjConnection *connection, const AjAddress *addresses, guint count)
{
    g_array_set_size(connection->addresses, 0);
    g_array_append_vals(connection->addresses, addresses, count);
}

guint aj_egress_filter_addresses(const AjEgress *egress, AjConnection *connection,
                                 AjAddress *addresses, guint count)
{
    AjEndpoint endpoint = connection->dial.destination;
    AjDecision decision;
    guint kept = 0;

    for (guint i = 0; i < count; i++) {
        endpoint.address = addresses[i];
        decision = judge_resolved(egress, connection, &endpoint);
        if (decision.verdict == AJ_VERDICT_ALLOW)
            addresses[kept++] = endpoint.address;
    }

    keep_addresses(connection, addresses, kept);
    if (kept > 0)
        aj_egress_record_allowed(egress, connection, NULL);
    else if (count > 0)
        refuse_address(egress, connection, &endpoint, &decision);
    return kept;
}

gboolean aj_egress_permit_proxy(const AjEgress *egress, AjConnection *connection,
                                const AjAddress *addresses, guint count)
{
    for (guint i = 0; i < count; i++) {
        AjEndpoint endpoint = { addresses[i], connection->dial.destination.port };
        AjDecision decision = judge_resolved(egress, connection, &endpoint);

        if (decision.verdict != AJ_VERDICT_ALLOW) {
            refuse_address(egress, connection, &endpoint, &decision);
            return FALSE;
        }
    }
    keep_addresses(connection, addresses, count);
    aj_egress_record_allowed(egress, connection, NULL);
    return TRUE;
}

void aj_egress_record_allowed(const AjEgress *egress, const AjConnection *connection,
                              const char *failure)
{
    g_autofree char *reason =
        failure == NULL ? NULL : aj_text_escape_short(failure, LONGEST_QUOTATION);
    AjAction action = aj_connection_to_action(connection, reason);

    aj_decide_record(egress->decider, &action,
                     (AjAnswer){ .allowed = TRUE, .by = connection->answered_by });
}

void aj_egress_record_wrong_name(const AjEgress *egress, const AjConnection *connection,
                                 const char *other)
{
    g_autofree char *shown = aj_text_escape_short(other, LONGEST_QUOTATION);
    g_autofree char *reason = *other == '\0'
                                  ? g_strdup("its TLS hello or HTTP head was malformed")
                                  : g_strdup_printf("it asked the server for '%s'", shown);
    g_autofree char *cure =
        g_strdup_printf("%s; a connection must name the host that it dialled", reason);
    AjAction action = aj_connection_to_action(connection, reason);

    action.rule = NULL;
    aj_decide_forbid(egress->decider, action, cure, connection->answered_by);
}
