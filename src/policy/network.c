#include "policy/network.h"

#include "common/hostname.h"

typedef gboolean (*HostTest)(const AjRule *rule, gconstpointer host);

static const AjRule *find_among(const GPtrArray *rules, HostTest matches, gconstpointer host,
                                guint16 port)
{
    const AjRule *winner = NULL;
    guint winning = 0;

    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (!aj_destination_has_port(&rule->destination, port) || !matches(rule, host))
            continue;

        guint specificity = aj_destination_specificity(&rule->destination);
        if (aj_rule_beats(rule, specificity, winner, winning)) {
            winner = rule;
            winning = specificity;
        }
    }
    return winner;
}

static const AjRule *find_winner(const AjPolicy *policy, HostTest matches, gconstpointer host,
                                 guint16 port)
{
    const AjRule *rule = find_among(policy->rules[AJ_SECTION_NETWORK], matches, host, port);

    if (rule == NULL || rule->verdict != AJ_VERDICT_ASK)
        return rule;

    const AjRule *answer = find_among(policy->answers[AJ_SECTION_NETWORK], matches, host, port);
    return answer != NULL && aj_destination_specificity(&answer->destination) >=
                                 aj_destination_specificity(&rule->destination)
               ? answer
               : rule;
}

static AjDecision decide(const AjRule *rule)
{
    AjVerdict verdict = rule == NULL ? AJ_VERDICT_DENY : MIN(rule->verdict, AJ_VERDICT_ALLOW);

    return (AjDecision){ verdict, rule, AJ_ADDRESS_PUBLIC };
}

static gboolean matches_name(const AjRule *rule, gconstpointer name)
{
    switch (rule->destination.kind) {
    case AJ_HOST_NAME:
        return strcmp(name, rule->destination.name) == 0;
    case AJ_HOST_SUBDOMAINS:
        return aj_hostname_is_under(name, rule->destination.name);
    default:
        return rule->destination.kind == AJ_HOST_ANY;
    }
}

static gboolean matches_address(const AjRule *rule, gconstpointer address)
{
    switch (rule->destination.kind) {
    case AJ_HOST_PREFIX:
        return aj_address_in_prefix(address, &rule->destination.address, rule->destination.bits);
    case AJ_HOST_LOCALHOST:
        /* `localhost = ask` is not about names that resolve there, so it hides no rule that is. */
        return rule->destination.port != AJ_PORT_ANY &&
               (aj_address_equal(address, &aj_loopback_v4) ||
                aj_address_equal(address, &aj_loopback_v6));
    default:
        return FALSE;
    }
}

static gboolean matches_dialled_address(const AjRule *rule, gconstpointer address)
{
    return rule->destination.kind == AJ_HOST_ANY || matches_address(rule, address);
}

AjDecision aj_network_judge_name(const AjPolicy *policy, const char *name, guint16 port)
{
    return decide(find_winner(policy, matches_name, name, port));
}

static void add_named_ports(const GPtrArray *rules, HostTest matches, gconstpointer host,
                            GArray *ports)
{
    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];
        guint16 port = MAX(rule->destination.port, 0);

        if (port != 0 && matches(rule, host))
            g_array_append_val(ports, port);
    }
}

static GArray *list_ports(const AjPolicy *policy, HostTest matches, gconstpointer host)
{
    /* No rule can name port 0, so it stands for every port that none names. */
    static const guint16 always[] = { 443, 80, 0 };
    GArray *ports = g_array_new(FALSE, FALSE, sizeof(guint16));

    g_array_append_vals(ports, always, G_N_ELEMENTS(always));
    add_named_ports(policy->rules[AJ_SECTION_NETWORK], matches, host, ports);
    add_named_ports(policy->answers[AJ_SECTION_NETWORK], matches, host, ports);
    return ports;
}

GArray *aj_network_ports_of_name(const AjPolicy *policy, const char *name)
{
    return list_ports(policy, matches_name, name);
}

AjDecision aj_network_judge_lookup(const AjPolicy *policy, const char *name)
{
    g_autoptr(GArray) ports = aj_network_ports_of_name(policy, name);
    AjDecision best = { 0 };

    for (guint i = 0; i < ports->len && best.verdict != AJ_VERDICT_ALLOW; i++) {
        AjDecision decision = aj_network_judge_name(policy, name, g_array_index(ports, guint16, i));

        if (decision.verdict > best.verdict)
            best = decision;
    }
    return best;
}

AjDecision aj_network_judge_records(const AjPolicy *policy, const char *name)
{
    g_autoptr(GArray) ports = aj_network_ports_of_name(policy, name);
    const AjRule *denial = NULL;

    for (guint i = 0; i < ports->len; i++) {
        const AjRule *rule =
            find_winner(policy, matches_name, name, g_array_index(ports, guint16, i));

        if (rule == NULL)
            continue;
        if (rule->verdict >= AJ_VERDICT_ALLOW && rule->destination.kind == AJ_HOST_NAME)
            return decide(rule);
        if (rule->verdict == AJ_VERDICT_DENY &&
            (rule->overrides || aj_destination_is_named(&rule->destination)))
            denial = rule;
    }
    return decide(denial);
}

static const AjRule *find_embedded_denial(const AjPolicy *policy, const AjEndpoint *endpoint)
{
    AjAddress embedded;

    if (!aj_address_embedded_v4(&endpoint->address, &embedded))
        return NULL;

    const AjRule *rule = find_winner(policy, matches_address, &embedded, endpoint->port);
    return rule != NULL && rule->verdict == AJ_VERDICT_DENY ? rule : NULL;
}

AjAddressClass aj_network_widest_class(const AjRule *rule)
{
    if (rule->destination.kind == AJ_HOST_PREFIX || rule->destination.kind == AJ_HOST_LOCALHOST)
        return rule->destination.bits == 128 ? AJ_ADDRESS_LINK_LOCAL : AJ_ADDRESS_PRIVATE;
    return rule->verdict == AJ_VERDICT_ALLOW_PRIVATE ? AJ_ADDRESS_PRIVATE : AJ_ADDRESS_PUBLIC;
}

AjDecision aj_network_judge_address(const AjPolicy *policy, const AjEndpoint *endpoint,
                                    gboolean own, const AjRule *name_rule)
{
    AjAddressClass class = aj_address_classify(&endpoint->address);
    const AjRule *rule = find_embedded_denial(policy, endpoint);

    if (own && class == AJ_ADDRESS_PUBLIC)
        class = AJ_ADDRESS_PRIVATE;
    if (rule == NULL)
        rule = find_winner(policy, name_rule == NULL ? matches_dialled_address : matches_address,
                           &endpoint->address, endpoint->port);

    if (rule != NULL && rule->verdict == AJ_VERDICT_DENY)
        return decide(rule);
    if (name_rule != NULL && class <= aj_network_widest_class(name_rule))
        return (AjDecision){ AJ_VERDICT_ALLOW, name_rule, AJ_ADDRESS_PUBLIC };
    if (rule != NULL && class <= aj_network_widest_class(rule))
        return decide(rule);
    return (AjDecision){ AJ_VERDICT_DENY, NULL, class };
}

static gboolean matches_localhost(const AjRule *rule, gconstpointer unused)
{
    (void)unused;
    if (!rule->overrides)
        return rule->destination.kind == AJ_HOST_LOCALHOST;
    return matches_dialled_address(rule, &aj_loopback_v4) ||
           matches_dialled_address(rule, &aj_loopback_v6);
}

AjDecision aj_network_judge_localhost(const AjPolicy *policy, guint16 port)
{
    return decide(find_winner(policy, matches_localhost, NULL, port));
}

AjDecision aj_network_judge_destination(const AjPolicy *policy, const AjDestination *destination,
                                        guint16 port)
{
    if (destination->kind == AJ_HOST_LOCALHOST)
        return aj_network_judge_localhost(policy, port);
    if (destination->kind == AJ_HOST_NAME)
        return aj_network_judge_name(policy, destination->name, port);
    return aj_network_judge_address(policy, &(AjEndpoint){ destination->address, port }, FALSE,
                                    NULL);
}

GArray *aj_network_ports_of_localhost(const AjPolicy *policy)
{
    return list_ports(policy, matches_localhost, NULL);
}

gboolean aj_network_names_host_port(const AjPolicy *policy, guint16 port)
{
    AjDecision decision = aj_network_judge_localhost(policy, port);

    return decision.verdict != AJ_VERDICT_DENY && decision.rule->destination.port != AJ_PORT_ANY;
}
