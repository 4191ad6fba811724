#include "net/gate/gate_rows.h"

#include "host/loopback.h"
#include "policy/network.h"

enum {
    /* A name with more exceptions than this is left to the supervisor, to bound the trie. */
    MAX_ROWS_FOR_NAME = 8,
};

static AjGateVerdict convert(AjVerdict verdict)
{
    return verdict >= AJ_VERDICT_ALLOW ? AJ_GATE_ALLOW
           : verdict == AJ_VERDICT_ASK ? AJ_GATE_ASK
                                       : AJ_GATE_DENY;
}

static AjGateKey make_key(AjGateTable table, const AjAddress *prefix, guint bits, guint16 port)
{
    AjGateKey key = { AJ_GATE_KEY_HEAD_BITS + bits, table, aj_address_is_v4(prefix), port, { "" } };

    memcpy(key.address.bytes, prefix->bytes, sizeof prefix->bytes);
    return key;
}

AjGateRow aj_gate_row_exact(const AjEndpoint *endpoint, AjVerdict verdict)
{
    static const AjAddress localhost = { { 0 } };
    const AjAddress *address =
        aj_loopback_holds(&endpoint->address) ? &localhost : &endpoint->address;

    return (AjGateRow){ make_key(AJ_TABLE_EXACT, address, 128, endpoint->port),
                        { endpoint->port != 0, convert(verdict), 0 } };
}

/* `winners` has the rule for each key. Two subjects can share one, as `*` and `*:443` do. */
static void add_candidate(GHashTable *winners, AjGateKey key, const AjRule *rule)
{
    GBytes *bytes = g_bytes_new(&key, sizeof key);
    const AjRule *holder = g_hash_table_lookup(winners, bytes);

    if (aj_rule_beats(rule, aj_destination_specificity(&rule->destination), holder,
                      holder == NULL ? 0 : aj_destination_specificity(&holder->destination)))
        holder = rule;
    g_hash_table_insert(winners, bytes, (gpointer)holder);
}

static void add_candidates_for_port(GHashTable *winners, AjGateTable table, const AjRule *rule,
                                    int port)
{
    static const AjAddress any_v4 = AJ_IPV4(0, 0, 0, 0);
    static const AjAddress any_v6 = { { 0 } };
    const AjDestination *destination = &rule->destination;

    if (destination->kind == AJ_HOST_PREFIX) {
        add_candidate(winners, make_key(table, &destination->address, destination->bits, port),
                      rule);
    } else if (destination->kind == AJ_HOST_ANY) {
        add_candidate(winners, make_key(table, &any_v4, AJ_IPV4_PREFIX_BITS, port), rule);
        add_candidate(winners, make_key(table, &any_v6, 0, port), rule);
    }
}

static void add_rules(GHashTable *winners, AjGateTable usual_table, const GPtrArray *rules)
{
    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];
        AjGateTable table = rule->overrides ? AJ_TABLE_OVERRIDES : usual_table;
        int port = rule->destination.port;

        add_candidates_for_port(winners, table, rule, port == AJ_PORT_WEB ? 443 : MAX(port, 0));
        if (port == AJ_PORT_WEB)
            add_candidates_for_port(winners, table, rule, 80);
    }
}

static void add_winner(gpointer key, gpointer value, gpointer rows)
{
    const AjRule *rule = value;
    AjGateRow row = {
        *(const AjGateKey *)g_bytes_get_data(key, NULL),
        { aj_destination_specificity(&rule->destination), convert(rule->verdict),
          aj_network_widest_class(rule) },
    };

    g_array_append_val(rows, row);
}

static void add_range(const AjAddress *prefix, guint bits, AjAddressClass class, gpointer rows)
{
    AjGateRow row = { make_key(AJ_TABLE_CLASSES, prefix, bits, 0), { .class = class } };

    g_array_append_val(rows, row);
}

static void add_localhost(const AjPolicy *policy, GArray *rows)
{
    g_autoptr(GArray) ports = aj_network_ports_of_localhost(policy);

    for (guint i = 0; i < ports->len; i++) {
        AjEndpoint endpoint = { aj_loopback_v4, g_array_index(ports, guint16, i) };
        AjGateRow row =
            aj_gate_row_exact(&endpoint, aj_network_judge_localhost(policy, endpoint.port).verdict);

        g_array_append_val(rows, row);
    }
}

GArray *aj_gate_rows_for_policy(const AjPolicy *policy)
{
    g_autoptr(GHashTable) winners =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    GArray *rows = g_array_new(FALSE, FALSE, sizeof(AjGateRow));

    add_rules(winners, AJ_TABLE_RULES, policy->rules[AJ_SECTION_NETWORK]);
    add_rules(winners, AJ_TABLE_ANSWERS, policy->answers[AJ_SECTION_NETWORK]);
    g_hash_table_foreach(winners, add_winner, rows);
    aj_address_foreach_range(add_range, rows);
    add_localhost(policy, rows);
    return rows;
}

GArray *aj_gate_rows_for_name(const AjPolicy *policy, const char *name, const AjAddress *address)
{
    g_autoptr(GArray) ports = aj_network_ports_of_name(policy, name);
    AjVerdict usual = aj_network_judge_name(policy, name, 0).verdict;
    GArray *rows = g_array_new(FALSE, FALSE, sizeof(AjGateRow));

    for (guint i = 0; i < ports->len && rows->len <= MAX_ROWS_FOR_NAME; i++) {
        AjEndpoint endpoint = { *address, g_array_index(ports, guint16, i) };
        AjVerdict verdict = aj_network_judge_name(policy, name, endpoint.port).verdict;
        AjGateRow row = aj_gate_row_exact(&endpoint, verdict);

        if (verdict != usual)
            g_array_append_val(rows, row);
    }

    AjGateRow rest = aj_gate_row_exact(&(AjEndpoint){ *address, 0 },
                                       rows->len > MAX_ROWS_FOR_NAME ? AJ_VERDICT_ALLOW : usual);
    return g_array_append_val(rows, rest);
}
