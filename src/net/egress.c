#include "net/egress.h"

#include "common/hostname.h"
#include "common/interfaces.h"
#include "common/text.h"
#include "host/loopback.h"

enum {
    LONGEST_QUOTATION = 100,
};

void aj_connection_free(AjConnection *passage)
{
    g_free(passage->name);
    g_free(passage->subject);
    g_free(passage);
}

/* A built-in profile denies only what its agent does well without, and tries at every start. */
static gboolean is_expected(const AjRule *rule)
{
    return rule != NULL && rule->verdict == AJ_VERDICT_DENY && aj_rule_is_built_in(rule);
}

static void refuse(const AjEgress *egress, const AjEvent *event, const char *advice)
{
    aj_audit_record(egress->audit, event);
    if (!is_expected(event->rule))
        aj_summary_add_refusal(egress->summary, event->subject, event->program, advice);
}

static void want(const AjEgress *egress, const char *subject, const char *program,
                 const AjDecision *decision, AjVerdict verdict)
{
    const AjRule *rule = decision->rule;

    if (decision->guarded == AJ_ADDRESS_LINK_LOCAL)
        aj_refusals_add(
            aj_summary_refusals(egress->summary),
            &(AjRefusal){ AJ_SECTION_NETWORK, subject, verdict, program,
                          .caution = "is link-local, where clouds hand out credentials" });
    else if (!is_expected(rule))
        aj_refusals_add_refused(
            aj_summary_refusals(egress->summary),
            &(AjRefusal){ AJ_SECTION_NETWORK, subject, verdict, .program = program }, rule);
}

/* The line that would allow `subject`, unless an option stands in the way. */
static char *advise(const char *subject, const AjDecision *decision)
{
    const char *quote = *subject == '[' ? "'" : "";

    if (decision->rule != NULL && decision->rule->overrides)
        return g_strdup_printf("to allow it, leave out %s", decision->rule->origin.file);
    return g_strdup_printf("to allow it%s: --allow %s%s%s, or under [network]: %s = allow",
                           strchr(subject, ':') == NULL ? " (add :PORT for SSH and the like)" : "",
                           quote, subject, quote, subject);
}

gboolean aj_egress_answer_lookup(const AjEgress *egress, const char *asked, AjAddress *address)
{
    g_autofree char *name = aj_hostname_normalize(asked, strlen(asked));

    if (name == NULL) {
        g_autofree char *shown = aj_text_escape_short(asked, LONGEST_QUOTATION);
        const char *reason = "that is not a host name";

        refuse(egress, &(AjEvent){ "resolve", shown, AJ_VERDICT_DENY, .reason = reason }, reason);
        return FALSE;
    }

    *address = aj_loopback_v4;
    if (strcmp(name, "localhost") == 0 || aj_hostname_is_under(name, "localhost"))
        return TRUE;
    /* Programs ask for the names of addresses in passing, and no rule could give them one. */
    if (aj_hostname_is_under(name, "in-addr.arpa") || aj_hostname_is_under(name, "ip6.arpa"))
        return FALSE;

    AjDecision decision = aj_network_judge_lookup(egress->policy, name);
    AjEvent event = { "resolve", name, decision.verdict, decision.rule,
                      .answered_by = decision.verdict == AJ_VERDICT_ASK ? "nobody" : NULL };

    gboolean has_someone_to_ask =
        decision.verdict == AJ_VERDICT_ASK && aj_questions_expect(egress->questions, name);
    if (decision.verdict != AJ_VERDICT_ALLOW && !has_someone_to_ask)
        want(egress, name, NULL, &decision, AJ_VERDICT_ALLOW);

    /* The question, or for `learn` the refusal, waits for the port. Nothing leaves before. */
    if (has_someone_to_ask ||
        (decision.verdict == AJ_VERDICT_ASK && aj_summary_refusals(egress->summary) != NULL)) {
        *address = aj_names_assign(egress->names, name);
        return TRUE;
    }
    if (decision.verdict != AJ_VERDICT_ALLOW) {
        g_autofree char *advice = advise(name, &decision);

        refuse(egress, &event, advice);
        return FALSE;
    }
    aj_audit_record(egress->audit, &event);
    *address = aj_names_assign(egress->names, name);
    return TRUE;
}

static AjEvent connect_event(const AjConnection *passage, AjVerdict verdict, const AjRule *rule,
                             const char *reason)
{
    const char *program = *passage->dial.program == '\0' ? NULL : passage->dial.program;

    return (AjEvent){ "connect", passage->subject,    verdict, rule, program,
                      reason,    passage->answered_by };
}

static const char *describe_class(AjAddressClass class)
{
    if (class == AJ_ADDRESS_PUBLIC)
        return NULL;
    return class == AJ_ADDRESS_LINK_LOCAL ? "a link-local address" : "a private address";
}

/* Fills in the name and subject. */
static AjDecision judge(const AjEgress *egress, AjConnection *passage)
{
    const AjEndpoint *destination = &passage->dial.destination;

    passage->name = g_strdup(aj_names_find(egress->names, &destination->address));
    if (passage->name != NULL) {
        passage->subject = g_strdup_printf("%s:%u", passage->name, destination->port);
        return aj_network_judge_name(egress->policy, passage->name, destination->port);
    }
    if (aj_loopback_holds(&destination->address)) {
        passage->subject = g_strdup_printf("localhost:%u", destination->port);
        return aj_network_judge_localhost(egress->policy, destination->port);
    }
    passage->subject = aj_endpoint_format(destination);
    return aj_network_judge_address(egress->policy, destination,
                                    aj_interfaces_have(&destination->address), NULL);
}

AjQuery aj_connection_query(const AjConnection *passage)
{
    return (AjQuery){ AJ_SECTION_NETWORK, passage->subject, passage->dial.program, NULL, NULL };
}

gboolean aj_egress_apply_answer(const AjEgress *egress, AjConnection *passage, AjAnswer answer)
{
    passage->needs_answer = FALSE;
    passage->answered_by = answer.by;
    if (answer.allowed)
        return TRUE;

    g_autofree char *advice = advise(passage->subject, &(AjDecision){ .rule = passage->rule });
    AjEvent event = connect_event(passage, AJ_VERDICT_DENY, passage->rule, NULL);
    want(egress, passage->subject, event.program, &(AjDecision){ .rule = passage->rule },
         AJ_VERDICT_ALLOW);
    refuse(egress, &event, advice);
    return FALSE;
}

AjConnection *aj_egress_admit(const AjEgress *egress, const AjDial *dial)
{
    g_autoptr(AjConnection) passage = g_new(AjConnection, 1);

    *passage = (AjConnection){ .dial = *dial };
    /* Resolvers connect UDP sockets only to rank the addresses that they were given. */
    if (dial->destination.port == 0 ||
        (!dial->is_tcp && aj_names_find(egress->names, &dial->destination.address) != NULL))
        return NULL;

    AjDecision decision = judge(egress, passage);
    passage->rule = decision.rule;
    if (!dial->is_tcp) {
        AjEvent event =
            connect_event(passage, AJ_VERDICT_DENY,
                          decision.verdict == AJ_VERDICT_DENY ? decision.rule : NULL, "UDP");

        refuse(egress, &event, "that was UDP, which the allowlist never lets out");
        return NULL;
    }
    if (decision.verdict == AJ_VERDICT_ASK) {
        AjQuery query = aj_connection_query(passage);
        AjAnswer known;

        passage->needs_answer = !aj_questions_foresee(egress->questions, &query, &known);
        if (!passage->needs_answer && !aj_egress_apply_answer(egress, passage, known))
            return NULL;
    }
    if (decision.verdict != AJ_VERDICT_DENY)
        return g_steal_pointer(&passage);

    g_autofree char *advice = advise(passage->subject, &decision);
    AjEvent event =
        connect_event(passage, decision.verdict, decision.rule, describe_class(decision.guarded));
    want(egress, passage->subject, event.program, &decision, AJ_VERDICT_ALLOW);
    refuse(egress, &event, advice);
    return NULL;
}

static void refuse_address(const AjEgress *egress, const AjConnection *passage,
                           const AjEndpoint *endpoint, const AjDecision *decision)
{
    const char *class = describe_class(decision->guarded);
    g_autofree char *address = aj_address_format(&endpoint->address);
    g_autofree char *by_address = aj_endpoint_format(endpoint);
    g_autofree char *reason = g_strdup_printf("it resolves to %s, %s", address,
                                              class != NULL ? class : "which is denied");
    g_autofree char *cure =
        decision->guarded == AJ_ADDRESS_PRIVATE
            ? g_strdup_printf("to allow it, under [network]: %s = allow private", passage->subject)
            : advise(by_address, decision);
    g_autofree char *advice = g_strdup_printf("%s; %s", reason, cure);
    AjEvent event = connect_event(passage, decision->verdict, decision->rule, reason);

    want(egress, passage->subject, event.program, decision, AJ_VERDICT_ALLOW_PRIVATE);
    refuse(egress, &event, advice);
}

static AjDecision judge_resolved(const AjEgress *egress, const AjConnection *passage,
                                 const AjEndpoint *endpoint)
{
    return aj_network_judge_address(egress->policy, endpoint,
                                    aj_interfaces_have(&endpoint->address), passage->rule);
}

guint aj_egress_filter_addresses(const AjEgress *egress, const AjConnection *passage,
                                 AjAddress *addresses, guint count)
{
    AjEndpoint endpoint = passage->dial.destination;
    AjDecision decision;
    guint kept = 0;

    for (guint i = 0; i < count; i++) {
        endpoint.address = addresses[i];
        decision = judge_resolved(egress, passage, &endpoint);
        if (decision.verdict == AJ_VERDICT_ALLOW)
            addresses[kept++] = endpoint.address;
    }

    if (kept > 0)
        aj_egress_log_allowed(egress, passage, NULL);
    else if (count > 0)
        refuse_address(egress, passage, &endpoint, &decision);
    return kept;
}

gboolean aj_egress_permit_proxy(const AjEgress *egress, const AjConnection *passage,
                                const AjAddress *addresses, guint count)
{
    for (guint i = 0; i < count; i++) {
        AjEndpoint endpoint = { addresses[i], passage->dial.destination.port };
        AjDecision decision = judge_resolved(egress, passage, &endpoint);

        if (decision.verdict != AJ_VERDICT_ALLOW) {
            refuse_address(egress, passage, &endpoint, &decision);
            return FALSE;
        }
    }
    aj_egress_log_allowed(egress, passage, NULL);
    return TRUE;
}

void aj_egress_log_allowed(const AjEgress *egress, const AjConnection *passage, const char *failure)
{
    g_autofree char *reason =
        failure == NULL ? NULL : aj_text_escape_short(failure, LONGEST_QUOTATION);
    AjEvent event = connect_event(passage, AJ_VERDICT_ALLOW, passage->rule, reason);

    aj_audit_record(egress->audit, &event);
}

void aj_egress_log_wrong_name(const AjEgress *egress, const AjConnection *passage,
                              const char *other)
{
    g_autofree char *shown = aj_text_escape_short(other, LONGEST_QUOTATION);
    g_autofree char *reason = *other == '\0'
                                  ? g_strdup("its TLS hello or HTTP head was malformed")
                                  : g_strdup_printf("it asked the server for '%s'", shown);
    g_autofree char *advice =
        g_strdup_printf("%s; a connection must name the host that it dialled", reason);
    AjEvent event = connect_event(passage, AJ_VERDICT_DENY, NULL, reason);

    refuse(egress, &event, advice);
}
