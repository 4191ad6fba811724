#include "net/egress.h"

#include "common/hostname.h"
#include "common/interfaces.h"
#include "common/text.h"
#include "host/loopback.h"
#include "policy/network.h"

enum {
    LONGEST_QUOTATION = 100,
};

static const char *const class_names[] = {
    [AJ_ADDRESS_PUBLIC] = NULL,
    [AJ_ADDRESS_PRIVATE] = "a private address",
    [AJ_ADDRESS_LINK_LOCAL] = "a link-local address",
};

/* Names the rule that would allow `subject`, or the option that overrides every such rule. */
static char *make_cure(const char *subject, const AjRule *rule)
{
    const char *quote = *subject == '[' ? "'" : "";

    if (rule != NULL && rule->overrides)
        return g_strdup_printf("to allow it, leave out %s", rule->origin.file);
    return g_strdup_printf("to allow it%s: --allow %s%s%s, or under [network]: %s = allow",
                           strchr(subject, ':') == NULL ? " (add :PORT for SSH and the like)" : "",
                           quote, subject, quote, subject);
}

/* A name whose rule asks gets an address now. The user is asked when the port is known. */
static gboolean allows_lookup(const AjEgress *egress, const char *name)
{
    AjDecider *decider = egress->decider;
    AjDecision decision = aj_network_judge_lookup(aj_decider_policy(decider), name);
    g_autofree char *cure = make_cure(name, decision.rule);
    AjAction action = { AJ_SECTION_NETWORK, decision.rule, name, .event = "resolve", .cure = cure };
    gboolean asks = decision.verdict == AJ_VERDICT_ASK;

    if (decision.verdict == AJ_VERDICT_ALLOW) {
        aj_decide_record(decider, &action, (AjAnswer){ .allowed = TRUE });
        return TRUE;
    }
    if (asks && aj_questions_may_allow_host(decider->questions, name))
        return TRUE;
    /* Under learn the name gets an address too, so that the suggested rule can name the port. */
    if (asks && decider->refusals != NULL) {
        aj_decide_suggest(decider, &action, NULL);
        return TRUE;
    }
    aj_decide_record(decider, &action, (AjAnswer){ .by = asks ? "nobody" : NULL });
    return FALSE;
}

gboolean aj_egress_answer_lookup(const AjEgress *egress, const char *asked, AjAddress *address)
{
    g_autofree char *name = aj_hostname_normalize(asked, strlen(asked));

    if (name == NULL) {
        g_autofree char *shown = aj_text_escape_short(asked, LONGEST_QUOTATION);
        AjAction action = { AJ_SECTION_NETWORK, NULL, shown, .event = "resolve",
                            .reason = "that is not a host name" };

        aj_decide_forbid(egress->decider, action, action.reason, NULL);
        return FALSE;
    }

    *address = aj_loopback_v4;
    if (strcmp(name, "localhost") == 0 || aj_hostname_is_under(name, "localhost"))
        return TRUE;
    /* Reverse lookups are routine, and no rule could answer them, so they are not recorded. */
    if (aj_hostname_is_under(name, "in-addr.arpa") || aj_hostname_is_under(name, "ip6.arpa") ||
        !allows_lookup(egress, name))
        return FALSE;
    *address = aj_names_assign(egress->names, name);
    return TRUE;
}

static const char *find_warning(AjAddressClass class)
{
    return class == AJ_ADDRESS_LINK_LOCAL ? "is link-local, where clouds hand out credentials"
                                          : NULL;
}

/* Also fills in the connection's name and subject. */
static AjDecision judge_dial(const AjEgress *egress, AjConnection *connection)
{
    const AjPolicy *policy = aj_decider_policy(egress->decider);
    const AjEndpoint *destination = &connection->dial.destination;

    connection->name = g_strdup(aj_names_find(egress->names, &destination->address));
    if (connection->name != NULL) {
        connection->subject = g_strdup_printf("%s:%u", connection->name, destination->port);
        return aj_network_judge_name(policy, connection->name, destination->port);
    }
    if (aj_loopback_holds(&destination->address)) {
        connection->subject = g_strdup_printf("localhost:%u", destination->port);
        return aj_network_judge_localhost(policy, destination->port);
    }
    connection->subject = aj_endpoint_format(destination);
    return aj_network_judge_address(policy, destination, aj_interfaces_have(&destination->address),
                                    NULL);
}

AjConnection *aj_egress_admit(const AjEgress *egress, const AjDial *dial)
{
    /* Resolvers connect UDP sockets only to rank the addresses that they were given. */
    if (dial->destination.port == 0 ||
        (!dial->is_tcp && aj_names_find(egress->names, &dial->destination.address) != NULL))
        return NULL;

    g_autoptr(AjConnection) connection = aj_connection_new(dial);
    AjDecision decision = judge_dial(egress, connection);

    connection->rule = decision.rule;
    connection->cure = make_cure(connection->subject, decision.rule);
    if (!dial->is_tcp) {
        /* The log names the rule only if it would have refused TCP too. */
        connection->rule = decision.verdict == AJ_VERDICT_DENY ? decision.rule : NULL;
        aj_decide_forbid(egress->decider, aj_connection_to_action(connection, "UDP"),
                         "that was UDP, which the allowlist never lets out", NULL);
        return NULL;
    }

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
    g_autofree char *cure =
        decision->guarded == AJ_ADDRESS_PRIVATE
            ? g_strdup_printf("to allow it, under [network]: %s = allow private",
                              connection->subject)
            : make_cure(by_address, decision->rule);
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

guint aj_egress_filter_addresses(const AjEgress *egress, const AjConnection *connection,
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

    if (kept > 0)
        aj_egress_record_allowed(egress, connection, NULL);
    else if (count > 0)
        refuse_address(egress, connection, &endpoint, &decision);
    return kept;
}

gboolean aj_egress_permit_proxy(const AjEgress *egress, const AjConnection *connection,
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
