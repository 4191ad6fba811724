#include "net/network.h"

#include <stdint.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/socket.h"
#include "host/loopback.h"
#include "net/broker_link.h"
#include "net/port_hints.h"
#include "policy/network.h"

enum {
    ACCEPTS_PER_TURN = 32,
};

typedef struct {
    AjNetwork *network;
    int socket;
    guint watch;
    AjEndpoint endpoint;
    gboolean is_relay; /* else it stands for the same port on the host's loopback */
} Listener;

/* A connection that waits for an answer. Its name has not been resolved. */
typedef struct {
    AjNetwork *network;
    AjConnection *passage;
    int client;
} Held;

struct AjNetwork {
    AjEgress egress;
    AjGate *gate;
    gboolean gate_may_ask;
    GPtrArray *listeners;
    AjBrokerLink *broker;
    AjKeeperLink *keeper;
    const AjPorts *ports;
    AjPortHints hints;
    guint held_count;
};

static void tell_gate(const AjNetwork *network, const AjGateFact *fact)
{
    if (network->gate != NULL && network->gate->learn != NULL &&
        !network->gate->learn(network->gate, fact))
        aj_summary_add_warning(network->egress.summary,
                               "the gate's maps could not be kept up, so it refused too much: %s",
                               g_strerror(errno));
}

/* It is never taken back: should nobody be left, the refusal merely comes as a reset. */
void aj_network_look_for_answerers(AjNetwork *network)
{
    if (network->gate == NULL || network->gate->learn == NULL || network->gate_may_ask ||
        !aj_questions_can_ask(network->egress.questions))
        return;

    network->gate_may_ask = TRUE;
    tell_gate(network, &(AjGateFact){ .kind = AJ_FACT_CAN_ASK });
}

static void on_name_given(const char *name, const AjAddress *address, gpointer network)
{
    tell_gate(network, &(AjGateFact){ AJ_FACT_NAME, { *address, 0 }, .name = name });
    aj_network_look_for_answerers(network);
}

/* Takes both. A NULL passage is a refusal. */
static void pass(AjNetwork *network, AjConnection *passage, int client)
{
    if (passage != NULL &&
        !aj_keeper_link_interpose(network->keeper, &network->egress, passage, &client))
        g_clear_pointer(&passage, aj_connection_free);
    aj_broker_link_pass(network->broker, passage, client);
}

static void on_answer(AjAnswer answer, gpointer data)
{
    g_autofree Held *held = data;
    AjNetwork *network = held->network;
    AjQuery query = aj_connection_query(held->passage);
    const AjAnswer *standing = aj_questions_standing_answer(network->egress.questions, &query);

    if (standing != NULL)
        tell_gate(network, &(AjGateFact){ AJ_FACT_VERDICT, held->passage->dial.destination,
                                          .verdict = standing->allowed ? AJ_VERDICT_ALLOW
                                                                       : AJ_VERDICT_DENY });

    network->held_count--;
    if (!aj_egress_apply_answer(&network->egress, held->passage, answer))
        g_clear_pointer(&held->passage, aj_connection_free);
    pass(network, held->passage, held->client);
}

static void pass_or_hold(AjNetwork *network, AjConnection *passage, int client)
{
    if (passage == NULL || !passage->needs_answer) {
        pass(network, passage, client);
        return;
    }

    Held *held = g_new(Held, 1);
    AjQuery query = aj_connection_query(passage);
    *held = (Held){ network, passage, client };
    /* Those that wait must not take the descriptors that other traffic needs. */
    if (++network->held_count > aj_broker_link_capacity(network->broker) / 2)
        on_answer((AjAnswer){ FALSE, "limit" }, held);
    else
        aj_questions_ask(network->egress.questions, &query, on_answer, held);
}

static gboolean shares_host_network(const AjNetwork *network)
{
    return network->gate != NULL && network->gate->shares_host_network;
}

/* In a bare jail nothing listens at the proxy's address, and the gate leads there. */
static gboolean means_the_proxy(const AjNetwork *network, const AjDial *dial)
{
    return shares_host_network(network) && dial->is_tcp &&
           dial->destination.port == AJ_PROXY_PORT &&
           aj_address_equal(&dial->destination.address, &aj_jail_address);
}

static void on_wanted(const char *host, AjDial *dial, int client, gpointer data)
{
    static const char refused[] = "HTTP/1.1 403 Refused by agentjail\r\nContent-Length: 0\r\n\r\n";
    static const char granted[] = "HTTP/1.1 200 OK\r\n\r\n";
    AjNetwork *network = data;
    AjAddress *address = &dial->destination.address;
    AjConnection *passage =
        aj_address_parse(host, address) || aj_egress_answer_lookup(&network->egress, host, address)
            ? aj_egress_admit(&network->egress, dial)
            : NULL;
    const char *reply = passage == NULL ? refused : dial->is_plain_request ? "" : granted;

    send(client, reply, strlen(reply), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (passage == NULL)
        aj_fd_clear(&client);
    else
        pass_or_hold(network, passage, client);
}

/* With no gate of ours in the way, the relay's port is the proxy's. */
static void take_connection(const Listener *listener, int client, const AjEndpoint *source)
{
    AjNetwork *network = listener->network;
    AjDial dial = { .destination = listener->endpoint, .is_tcp = TRUE };
    gboolean recorded = network->gate != NULL &&
                        network->gate->claim(network->gate, source, listener->endpoint.port, &dial);

    if ((network->gate == NULL && listener->is_relay) ||
        (recorded && means_the_proxy(network, &dial)))
        aj_broker_link_greet(network->broker, client);
    else
        pass_or_hold(network,
                     recorded || !listener->is_relay ? aj_egress_admit(&network->egress, &dial)
                                                     : NULL,
                     client);
}

static void accept_some(const Listener *listener, guint most)
{
    for (guint i = 0; i < most; i++) {
        AjEndpoint source = { 0 };
        int client = aj_socket_accept(listener->socket, &source);

        if (client < 0)
            return;
        take_connection(listener, client, &source);
    }
}

static gboolean on_connection(int socket, GIOCondition condition, gpointer listener)
{
    (void)socket, (void)condition;
    accept_some(listener, ACCEPTS_PER_TURN);
    return G_SOURCE_CONTINUE;
}

/* The listener that a connection to `destination` is led to, or NULL if it stays in the jail. */
static const Listener *find_listener(const AjNetwork *network, const AjEndpoint *destination)
{
    gboolean inside = !shares_host_network(network) && aj_loopback_holds(&destination->address);

    for (guint i = 0; i < network->listeners->len; i++) {
        const Listener *listener = network->listeners->pdata[i];
        const AjAddress *address = &listener->endpoint.address;

        if (inside ? !listener->is_relay && listener->endpoint.port == destination->port &&
                         aj_address_equal(address, &destination->address)
                   : listener->is_relay &&
                         aj_address_is_v4(address) == aj_address_is_v4(&destination->address))
            return listener;
    }
    return NULL;
}

static gboolean may_leave(const AjEndpoint *destination, gpointer network)
{
    return !aj_loopback_holds(&destination->address) || find_listener(network, destination) != NULL;
}

static AjRoute route(const AjDial *dial, AjEndpoint *relay, gpointer data)
{
    const AjNetwork *network = data;
    const Listener *listener = find_listener(network, &dial->destination);

    if (!dial->is_tcp && aj_loopback_holds(&dial->destination.address))
        return AJ_ROUTE_STAY;

    gboolean is_for_proxy = means_the_proxy(network, dial);
    g_autoptr(AjConnection) passage = is_for_proxy ? NULL : aj_egress_admit(&network->egress, dial);

    if ((passage == NULL && !is_for_proxy) || listener == NULL)
        return AJ_ROUTE_REFUSE;
    *relay = listener->endpoint;
    return AJ_ROUTE_RELAY;
}

static void note_missed(int errnum, gpointer network)
{
    aj_summary_add_warning(((AjNetwork *)network)->egress.summary,
                           "the gate could not examine a connection, so it stayed in the jail: %s",
                           g_strerror(errnum));
}

static void note_refused(const AjDial *dial, gpointer data)
{
    AjNetwork *network = data;
    g_autoptr(AjConnection) passage = aj_egress_admit(&network->egress, dial);

    /* The gate had not heard yet that somebody is there. */
    if (passage != NULL && passage->needs_answer) {
        aj_egress_apply_answer(&network->egress, passage, (AjAnswer){ FALSE, "nobody" });
        aj_network_look_for_answerers(network);
    } else if (passage != NULL) {
        aj_summary_add_warning(network->egress.summary,
                               "the gate had no room for a connection to %s, and refused it",
                               passage->subject);
    }
}

static void note_lost(guint64 count, gpointer data)
{
    const AjNetwork *network = data;
    g_autofree char *reason = g_strdup_printf("%ju came too fast to be logged", (uintmax_t)count);

    aj_audit_record(network->egress.audit,
                    &(AjEvent){ "limit", "refused connections", .reason = reason });
    aj_summary_add_refusal(network->egress.summary, "more connections", NULL, reason);
}

static void note_port(guint16 port, gboolean by_server, gpointer network)
{
    aj_port_hints_note(&((AjNetwork *)network)->hints, port, by_server);
}

static void listener_free(gpointer data)
{
    Listener *listener = data;

    g_source_remove(listener->watch);
    aj_fd_clear(&listener->socket);
    g_free(listener);
}

AjNetwork *aj_network_new(const AjPolicy *policy, AjAudit *audit, AjSummary *summary,
                          AjQuestions *questions, AjPorts *ports, const char *broker_program,
                          AjKeeperLink *keeper)
{
    static const AjBrokerEvents events = { on_name_given, on_wanted };
    AjNetwork *network = g_new(AjNetwork, 1);

    *network = (AjNetwork){
        .egress = { policy, audit, summary, questions, aj_names_new() },
        .listeners = g_ptr_array_new_with_free_func(listener_free),
        .broker = aj_broker_link_new(&network->egress, broker_program, &events, network),
        .keeper = keeper,
        .ports = ports,
    };
    return network;
}

void aj_network_free(AjNetwork *network)
{
    aj_keeper_link_stop(network->keeper);
    aj_broker_link_free(network->broker);
    if (network->gate != NULL)
        network->gate->free(network->gate);
    g_ptr_array_unref(network->listeners);
    aj_names_free(network->egress.names);
    g_free(network);
}

void aj_network_take_dns_socket(AjNetwork *network, int socket)
{
    aj_broker_link_take_dns_socket(network->broker, socket);
}

void aj_network_take_gate(AjNetwork *network, AjGate *gate)
{
    static const AjGateJudge judge = { may_leave,    route,     note_missed,
                                       note_refused, note_lost, note_port };

    gate->judge = &judge;
    gate->data = network;
    network->gate = gate;
}

void aj_network_open(AjNetwork *network)
{
    for (guint i = 0; i < network->listeners->len; i++) {
        const Listener *listener = network->listeners->pdata[i];
        AjDecision decision =
            aj_network_judge_localhost(network->egress.policy, listener->endpoint.port);

        tell_gate(network, &(AjGateFact){ listener->is_relay ? AJ_FACT_RELAY : AJ_FACT_VERDICT,
                                          listener->endpoint, .verdict = decision.verdict });
    }
    aj_network_look_for_answerers(network);
}

gboolean aj_network_take_listener(AjNetwork *network, int socket, gboolean is_relay, GError **error)
{
    Listener *listener = g_new(Listener, 1);
    AjSockaddr address = { 0 };
    socklen_t length = sizeof address;

    *listener = (Listener){ .network = network, .socket = socket, .is_relay = is_relay };
    listener->watch = aj_fd_watch(socket, G_IO_IN, on_connection, listener);
    g_ptr_array_add(network->listeners, listener);

    if (getsockname(socket, &address.any, &length) < 0 ||
        !aj_endpoint_from_sockaddr(&address.any, length, &listener->endpoint))
        return aj_fail_errno(error, "cannot examine the jail's listening socket");
    return TRUE;
}

void aj_network_finish(AjNetwork *network, gboolean in_haste)
{
    if (network->gate != NULL && network->gate->finish != NULL)
        network->gate->finish(network->gate);
    for (guint i = 0; i < network->listeners->len; i++)
        accept_some(network->listeners->pdata[i], G_MAXUINT);
    aj_broker_link_finish(network->broker, in_haste);
    aj_port_hints_give(&network->hints, network->egress.policy, network->ports,
                       network->egress.summary);
}
