#include "net/network.h"

#include <stdint.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/socket.h"
#include "host/loopback.h"
#include "net/broker_link.h"
#include "net/connection_changes.h"
#include "net/datagrams.h"
#include "net/forwarders.h"
#include "net/gate/bpf_gate.h"
#include "net/gate/seccomp_gate.h"
#include "net/gate_facts.h"
#include "net/login_link.h"
#include "net/lookups.h"
#include "net/port_hints.h"
#include "net/port_questions.h"
#include "net/secret_changes.h"
#include "policy/change.h"

struct AjNetwork {
    AjEgress egress;
    gboolean gate_may_ask;
    GPtrArray *relays; /* AjAcceptor */
    AjForwarders forwarders;
    AjBrokerLink *broker;
    AjKeeperLink *keeper;
    AjPortHints hints;
    AjDatagrams datagrams;
};

/* The gate is never told that nobody is left to answer. The jail then sees a no as a reset. */
void aj_network_look_for_answerers(AjNetwork *network)
{
    if (network->egress.gate == NULL || network->egress.gate->update == NULL ||
        network->gate_may_ask ||
        !aj_questions_may_allow_host(network->egress.decider->questions, NULL))
        return;

    network->gate_may_ask = TRUE;
    aj_gate_tell(&network->egress, &(AjGateFact){ .kind = AJ_FACT_CAN_ASK });
}

static void on_name_assigned(const char *name, const AjAddress *address, gpointer data)
{
    AjNetwork *network = data;

    aj_gate_tell(&network->egress, &(AjGateFact){ AJ_FACT_NAME, { *address, 0 }, .name = name });
    aj_network_look_for_answerers(network);
}

static void forward(AjNetwork *network, AjConnection *connection)
{
    /* The port may have been published while the connection waited for an answer. */
    if (!aj_egress_leads_back(&network->egress, &connection->dial.destination) &&
        aj_keeper_link_interpose(network->keeper, &network->egress, connection))
        aj_broker_link_dial(network->broker, connection);
    if (connection->client >= 0)
        aj_socket_reset(&connection->client);
}

static void on_decided(const AjAction *action, AjAnswer answer, gpointer data)
{
    AjConnection *connection = data;
    AjNetwork *network = connection->network;

    (void)action;
    if (answer.is_standing)
        aj_gate_tell_answer(&network->egress, &connection->dial.destination);
    connection->is_allowed_once = answer.allowed && answer.by != NULL && !answer.is_standing;
    connection->answered_by = answer.by;
    if (answer.allowed)
        forward(network, connection);
    aj_connection_table_leave(&network->egress.connections, connection, AJ_STAGE_QUESTION);
}

/* Takes `taken`, which is NULL if refused, and `client`, which is reset if no helper takes it. */
static void forward_or_hold(AjNetwork *network, AjConnection *taken, int client)
{
    g_autoptr(AjConnection) connection = taken;
    AjConnectionTable *table = &network->egress.connections;

    if (connection == NULL) {
        aj_socket_reset(&client);
        return;
    }

    AjDecider *decider = network->egress.decider;
    AjAction action = aj_connection_to_action(connection, NULL);

    connection->network = network;
    connection->client = client;
    if (!connection->needs_answer) {
        forward(network, connection);
    } else if (table->count[AJ_STAGE_QUESTION] >= network->egress.capacity / 2) {
        /* Waiting connections must not use up the descriptors that other traffic needs. */
        aj_decide_record(decider, &action, (AjAnswer){ .by = "limit" });
    } else {
        aj_connection_table_enter(table, connection, AJ_STAGE_QUESTION);
        aj_decide(decider, &action, on_decided, connection, &connection->pending);
    }
}

static gboolean has_allowlist(const AjNetwork *network)
{
    return aj_policy_number(aj_decider_policy(network->egress.decider), AJ_SETTING_NETWORK) ==
           AJ_NETWORK_ALLOWLIST;
}

static gboolean shares_host_network(const AjNetwork *network)
{
    return !(network->egress.decider->run->plan->features & AJ_HAS_OWN_NETWORK);
}

/* A jail without its own network has nothing at the proxy's address, so the gate redirects it. */
static gboolean is_for_proxy_address(const AjNetwork *network, const AjDial *dial)
{
    return shares_host_network(network) && dial->is_tcp &&
           dial->destination.port == AJ_PROXY_PORT &&
           aj_address_equal(&dial->destination.address, &aj_jail_address);
}

static void on_proxy_request(const char *host, AjDial *dial, int client, gpointer data)
{
    static const char refused[] = "HTTP/1.1 403 Refused by agentjail\r\nContent-Length: 0\r\n\r\n";
    static const char granted[] = "HTTP/1.1 200 OK\r\n\r\n";
    AjNetwork *network = data;
    AjAddress *address = &dial->destination.address;
    AjConnection *connection =
        aj_address_parse(host, address) || aj_lookup_address(&network->egress, host, FALSE, address)
            ? aj_egress_admit(&network->egress, dial)
            : NULL;
    const char *reply = connection == NULL ? refused : dial->is_plain_request ? "" : granted;

    send(client, reply, strlen(reply), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (connection == NULL)
        aj_fd_clear(&client);
    else
        forward_or_hold(network, connection, client);
}

/* With gate = proxy there is no AjGate, and the relay is the proxy itself. */
static void on_relayed(const AjAcceptor *relay, int client, const AjEndpoint *source)
{
    AjNetwork *network = relay->data;
    AjGate *gate = network->egress.gate;
    AjDial dial;
    gboolean recorded = gate != NULL && gate->claim(gate, source, relay->endpoint.port, &dial);

    if (gate == NULL || (recorded && is_for_proxy_address(network, &dial)))
        aj_broker_link_serve_proxy(network->broker, client);
    else
        forward_or_hold(network, recorded ? aj_egress_admit(&network->egress, &dial) : NULL,
                        client);
}

static void on_forwarded(const AjAcceptor *forwarder, int client, const AjEndpoint *source)
{
    AjNetwork *network = forwarder->data;
    AjDial dial = { .destination = forwarder->endpoint, .is_tcp = TRUE };

    (void)source;
    forward_or_hold(network, aj_egress_admit(&network->egress, &dial), client);
}

static const AjAcceptor *find_relay(const AjNetwork *network, const AjAddress *destination)
{
    for (guint i = 0; i < network->relays->len; i++) {
        const AjAcceptor *relay = network->relays->pdata[i];

        if (aj_address_is_v4(&relay->endpoint.address) == aj_address_is_v4(destination))
            return relay;
    }
    return NULL;
}

static gboolean may_leave(const AjEndpoint *destination, gpointer data)
{
    const AjNetwork *network = data;

    return shares_host_network(network) || !aj_loopback_holds(&destination->address) ||
           (!aj_address_equal(&destination->address, &aj_jail_address) &&
            aj_egress_leads_to_host(&network->egress, destination));
}

/* 0 for every socket before Linux 5.14. */
static guint64 find_namespace(int socket)
{
    guint64 cookie = 0;

    getsockopt(socket, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &(socklen_t){ sizeof cookie });
    return cookie;
}

static AjRoute route(const AjDial *dial, int socket, AjEndpoint *relay, gpointer data)
{
    AjNetwork *network = data;
    const AjAcceptor *listener = find_relay(network, &dial->destination.address);
    gboolean is_for_proxy = is_for_proxy_address(network, dial);
    gboolean is_foreign =
        listener != NULL && find_namespace(socket) != find_namespace(listener->socket);

    /* A sandbox within the jail may have a loopback of its own, with servers that we cannot see. */
    if (aj_loopback_holds(&dial->destination.address) && (!dial->is_tcp || is_foreign))
        return AJ_ROUTE_STAY;
    if (!dial->is_tcp) {
        if (listener == NULL || is_foreign || shares_host_network(network))
            return AJ_ROUTE_REFUSE;
        aj_datagrams_note(&network->datagrams, &network->egress, dial);
        *relay = listener->endpoint;
        return AJ_ROUTE_RELAY;
    }
    if (shares_host_network(network) && !is_for_proxy &&
        aj_egress_leads_nowhere(&network->egress, &dial->destination))
        return AJ_ROUTE_NO_SERVER;

    g_autoptr(AjConnection) connection =
        is_for_proxy ? NULL : aj_egress_admit(&network->egress, dial);

    if ((connection == NULL && !is_for_proxy) || listener == NULL)
        return AJ_ROUTE_REFUSE;
    *relay = listener->endpoint;
    return AJ_ROUTE_RELAY;
}

static void note_missed(int errnum, gpointer network)
{
    aj_summary_add_warning(((AjNetwork *)network)->egress.decider->summary,
                           "the gate could not examine a connection, so it stayed in the jail: %s",
                           g_strerror(errnum));
}

static void note_refused(const AjDial *dial, gpointer data)
{
    AjNetwork *network = data;

    if (!dial->is_tcp) {
        aj_datagrams_note(&network->datagrams, &network->egress, dial);
        return;
    }

    g_autoptr(AjConnection) connection = aj_egress_admit(&network->egress, dial);

    /* The gate had not yet been told that somebody can answer. */
    if (connection != NULL && connection->needs_answer) {
        AjAction action = aj_connection_to_action(connection, NULL);

        aj_decide_record(network->egress.decider, &action, (AjAnswer){ .by = "nobody" });
        aj_network_look_for_answerers(network);
    } else if (connection != NULL) {
        aj_summary_add_warning(network->egress.decider->summary,
                               "the gate had no room for a connection to %s, and refused it",
                               connection->subject);
    }
}

static void note_lost(guint64 count, gpointer data)
{
    const AjNetwork *network = data;
    g_autofree char *reason = g_strdup_printf("%ju came too fast to be logged", (uintmax_t)count);

    aj_decide_record_limit(network->egress.decider, "refused connections", "more connections",
                           AJ_VERDICT_NONE, reason);
}

static void note_port(guint16 port, gboolean by_server, gpointer data)
{
    AjNetwork *network = data;

    aj_port_hints_note(&network->hints, port, by_server);
    if (!by_server)
        return;

    g_autofree char *subject = g_strdup_printf("localhost:%u", port);

    /* A client that came before the jail's server is reset, so that its next try finds that one. */
    aj_questions_withdraw(network->egress.decider->questions,
                          &(AjQuery){ .section = AJ_SECTION_NETWORK, .subject = subject },
                          (AjAnswer){ .allowed = FALSE });
    aj_port_questions_note(aj_ports_questions(network->egress.ports), port);
}

AjNetwork *aj_network_new(AjDecider *decider, const char *broker_program, AjKeeperLink *keeper,
                          const int *namespace, GError **error)
{
    static const AjBrokerEvents events = { on_name_assigned, on_proxy_request };
    AjPorts *ports = aj_ports_new(decider, namespace, error);

    if (ports == NULL)
        return NULL;

    AjNetwork *network = g_new(AjNetwork, 1);
    *network = (AjNetwork){
        .egress = { .decider = decider,
                    .ports = ports,
                    .names = aj_names_new(),
                    .answered = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free) },
        .relays = aj_acceptors_new(),
        .forwarders = { aj_acceptors_new(), namespace, on_forwarded, network },
        .broker = aj_broker_link_new(&network->egress, broker_program, &events, network),
        .keeper = keeper,
    };
    network->egress.logins = aj_login_link_new(&network->egress, network->broker);
    aj_connection_table_init(&network->egress.connections);
    return network;
}

void aj_network_free(AjNetwork *network)
{
    aj_login_link_finish(network->egress.logins);
    aj_keeper_link_stop(network->keeper);
    aj_login_link_free(network->egress.logins);
    aj_broker_link_free(network->broker);
    if (network->egress.gate != NULL)
        network->egress.gate->free(network->egress.gate);
    g_ptr_array_unref(network->relays);
    g_ptr_array_unref(network->forwarders.acceptors);
    aj_connection_table_clear(&network->egress.connections);
    aj_names_free(network->egress.names);
    g_hash_table_unref(network->egress.answered);
    aj_ports_free(network->egress.ports);
    g_free(network);
}

AjPorts *aj_network_ports(const AjNetwork *network)
{
    return network->egress.ports;
}

void aj_network_take_dns_socket(AjNetwork *network, int socket)
{
    aj_broker_link_take_dns_socket(network->broker, socket);
}

static void use_gate(AjNetwork *network, AjGate *gate)
{
    static const AjGateJudge judge = { may_leave,    route,     note_missed,
                                       note_refused, note_lost, note_port };

    gate->judge = &judge;
    gate->data = network;
    network->egress.gate = gate;
}

gboolean aj_network_attach_bpf_gate(AjNetwork *network, const char *helper, int cgroup, int socket,
                                    GError **error)
{
    AjGate *gate = aj_bpf_gate_new(network->egress.decider->run, helper, cgroup, socket, error);

    if (gate != NULL)
        use_gate(network, gate);
    return gate != NULL;
}

void aj_network_watch_calls(AjNetwork *network, AjSeccompListener *listener, int gate)
{
    if (has_allowlist(network) && (gate == AJ_GATE_SECCOMP || shares_host_network(network)))
        use_gate(network, aj_seccomp_gate_new(listener, shares_host_network(network)));
}

gboolean aj_network_take_relay(AjNetwork *network, int socket, GError **error)
{
    return aj_acceptors_add(network->relays, socket, on_relayed, network, error);
}

static gboolean match_gate(AjNetwork *network, GError **error)
{
    return aj_gate_tell_all(&network->egress, error) &&
           aj_forwarders_match(&network->forwarders, &network->egress, error);
}

/* A failure only leaves a port of the host's closed. After a grant, aj_network_follow() says so. */
static void on_ports_changed(gpointer network)
{
    match_gate(network, NULL);
}

void aj_network_open(AjNetwork *network)
{
    g_autoptr(GError) error = NULL;

    network->egress.capacity = aj_broker_find_capacity();
    if (!has_allowlist(network))
        return;

    for (guint i = 0; i < network->relays->len; i++) {
        const AjAcceptor *relay = network->relays->pdata[i];

        aj_gate_tell(&network->egress,
                     &(AjGateFact){ .kind = AJ_FACT_RELAY, .endpoint = relay->endpoint });
    }
    if (!match_gate(network, &error))
        aj_summary_add_warning(network->egress.decider->summary, "%s", error->message);
    aj_ports_on_change(network->egress.ports, on_ports_changed, network);
    aj_network_look_for_answerers(network);
}

static gboolean check_rules_unchanged(const AjPlan *plan, GError **error)
{
    if (!aj_policy_differs(plan->start->policy, plan->policy, AJ_SECTION_NETWORK))
        return TRUE;
    if (aj_policy_number(plan->policy, AJ_SETTING_NETWORK) == AJ_NETWORK_HOST)
        return aj_fail(error, "this jail has network = host, so it reaches every host and needs no "
                              "grant; to limit it, start it with --net allowlist");
    return aj_fail(error, "this jail has network = none, so it has no way out to open or close; "
                          "start it with --net allowlist");
}

gboolean aj_network_follow(AjNetwork *network, GError **error)
{
    if (!has_allowlist(network))
        return check_rules_unchanged(network->egress.decider->run->plan, error);
    if (!match_gate(network, error))
        return FALSE;
    aj_connections_follow(&network->egress, network->broker);
    return TRUE;
}

gboolean aj_network_follow_secrets(AjNetwork *network, GError **error)
{
    return aj_secrets_follow(aj_keeper_link_secrets(network->keeper), &network->egress,
                             network->broker, error);
}

gboolean aj_network_uses_answer(const AjNetwork *network, const AjRule *revoked)
{
    return aj_connections_use_answer(&network->egress, revoked);
}

gboolean aj_network_is_refreshing(const AjNetwork *network)
{
    return aj_login_link_is_refreshing(network->egress.logins);
}

void aj_network_finish(AjNetwork *network, gboolean interrupted)
{
    if (network->egress.gate != NULL && network->egress.gate->finish != NULL)
        network->egress.gate->finish(network->egress.gate);
    aj_acceptors_drain(network->relays);
    aj_acceptors_drain(network->forwarders.acceptors);
    aj_login_link_finish(network->egress.logins);
    aj_broker_link_finish(network->broker, interrupted);
    aj_datagrams_report(&network->datagrams, &network->egress, *network->forwarders.namespace);
    aj_port_hints_report(&network->hints, &network->egress);
}
