#include "net/ports.h"

#include <glib-unix.h>
#include <netinet/tcp.h>
#include <poll.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/pump.h"
#include "common/socket.h"
#include "common/text.h"
#include "host/loopback.h"
#include "jail/run_in_namespace.h"
#include "net/listeners.h"
#include "net/port_questions.h"
#include "policy/network.h"
#include "policy/ports.h"
#include "store/published.h"

enum {
    MAX_TUNNELS = 512,
    HANDSHAKE_MS = 50,
    LAST_BYTES_MS = 200,
    MAX_PICKS = 8,
};

typedef struct {
    AjPorts *ports;
    const AjRule *rule; /* NULL if the port is published only briefly */
    guint16 host_port;
    guint16 jail_port;
    int listeners[2];
    guint watches[2];
    guint timer;
} Mapping;

typedef struct Tunnel Tunnel;

/* One socket of a tunnel, and the pump that writes to it. */
typedef struct {
    Tunnel *tunnel;
    int socket;
    AjPump *pump;
} Side;

struct Tunnel {
    AjPorts *ports;
    guint16 host_port;
    Side host;
    Side jail;
};

struct AjPorts {
    const AjRunContext *run;
    const int *namespace;
    GPtrArray *mappings;
    GPtrArray *tunnels;
    GHashTable *ever_open;
    AjPortQuestions *questions;
    int jail_listeners; /* opened at first use */
    void (*changed)(gpointer data);
    gpointer changed_data;
};

static void tunnel_free(gpointer data)
{
    Tunnel *tunnel = data;

    g_clear_pointer(&tunnel->host.pump, aj_pump_free);
    g_clear_pointer(&tunnel->jail.pump, aj_pump_free);
    aj_fd_clear(&tunnel->host.socket);
    aj_fd_clear(&tunnel->jail.socket);
    g_free(tunnel);
}

static void on_pump_ended(gpointer data)
{
    Side *side = data;
    Tunnel *tunnel = side->tunnel;

    gboolean was_cut = aj_pump_source_failed(side->pump);

    /* Pass a reset on as a reset, so that a truncated stream does not look complete. */
    if (was_cut)
        aj_socket_set_abortive(side->socket, TRUE);
    else
        shutdown(side->socket, SHUT_WR);
    g_clear_pointer(&side->pump, aj_pump_free);
    if (was_cut || (tunnel->host.pump == NULL && tunnel->jail.pump == NULL))
        g_ptr_array_remove_fast(tunnel->ports->tunnels, tunnel);
}

/* Tries IPv4, then IPv6. A handshake that is still in progress counts as success. */
static gboolean dial_in_jail(gconstpointer port, int *fd, GError **error)
{
    const AjAddress addresses[] = { aj_loopback_v4, aj_loopback_v6 };

    for (gsize i = 0; i < G_N_ELEMENTS(addresses); i++) {
        AjEndpoint endpoint = { addresses[i], *(const guint16 *)port };
        AjSockaddr address;
        socklen_t length = aj_endpoint_to_sockaddr(&endpoint, AF_UNSPEC, &address);
        struct pollfd wait = { socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK, 0),
                               POLLOUT, 0 };

        *fd = wait.fd;
        if ((connect(*fd, &address.any, length) == 0 || errno == EINPROGRESS) &&
            poll(&wait, 1, HANDSHAKE_MS) >= 0 && !(wait.revents & POLLERR))
            return TRUE;
    }
    return aj_fail(error, "nothing listens");
}

static gboolean on_client(int listener, GIOCondition condition, gpointer data)
{
    const Mapping *mapping = data;
    AjPorts *ports = mapping->ports;
    int client = aj_socket_accept(listener, NULL);
    int server = -1;

    (void)condition;
    if (client < 0 || ports->tunnels->len == MAX_TUNNELS ||
        !aj_run_in_namespace(*ports->namespace, dial_in_jail, &mapping->jail_port, &server, NULL) ||
        server < 0) {
        aj_socket_reset(&client);
        return G_SOURCE_CONTINUE;
    }

    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));

    Tunnel *tunnel = g_new(Tunnel, 1);
    *tunnel = (Tunnel){
        ports,
        mapping->host_port,
        { tunnel, client, aj_pump_new(server, client, NULL, on_pump_ended, &tunnel->host) },
        { tunnel, server, aj_pump_new(client, server, NULL, on_pump_ended, &tunnel->jail) },
    };
    g_ptr_array_add(ports->tunnels, tunnel);
    return G_SOURCE_CONTINUE;
}

static void mapping_free(gpointer data)
{
    Mapping *mapping = data;

    for (gsize i = 0; i < G_N_ELEMENTS(mapping->listeners); i++) {
        g_clear_handle_id(&mapping->watches[i], g_source_remove);
        aj_fd_clear(&mapping->listeners[i]);
    }
    g_clear_handle_id(&mapping->timer, g_source_remove);
    g_free(mapping);
}

/* Sets the mapping's host port, if that is 0. */
static gboolean listen_on(Mapping *mapping, gsize index, const AjAddress *loopback, GError **error)
{
    g_autoptr(GError) failure = NULL;
    int fd =
        aj_loopback_bind(SOCK_STREAM, &(AjEndpoint){ *loopback, mapping->host_port }, &failure);
    AjSockaddr bound = { 0 };

    mapping->listeners[index] = fd;
    if (fd >= 0) {
        mapping->watches[index] = g_unix_fd_add(fd, G_IO_IN, on_client, mapping);
        getsockname(fd, &bound.any, &(socklen_t){ sizeof bound });
        mapping->host_port = g_ntohs(bound.v4.sin_port);
    }
    if (fd >= 0 || (!aj_address_is_v4(loopback) && aj_loopback_lacks_ipv6(failure)))
        return TRUE;

    if (failure->code == EADDRINUSE)
        g_set_error(error, AJ_ERROR, EADDRINUSE, "port %u is taken on the host",
                    mapping->host_port);
    else
        aj_error_set(error, failure->code, "cannot listen on port %u of the host",
                     mapping->host_port);
    return FALSE;
}

static gboolean has_own_network(const AjPorts *ports)
{
    return aj_policy_number(ports->run->plan->policy, AJ_SETTING_NETWORK) != AJ_NETWORK_HOST;
}

static Mapping *add_mapping(AjPorts *ports, guint16 host_port, guint16 jail_port, GError **error)
{
    Mapping *mapping = g_new(Mapping, 1);

    *mapping = (Mapping){ ports, NULL, host_port, jail_port, .listeners = { -1, -1 } };
    if (!listen_on(mapping, 0, &aj_loopback_v4, error) ||
        !listen_on(mapping, 1, &aj_loopback_v6, error)) {
        mapping_free(mapping);
        return NULL;
    }
    g_ptr_array_add(ports->mappings, mapping);
    g_hash_table_add(ports->ever_open, GUINT_TO_POINTER(jail_port));
    return mapping;
}

/*
 * A taken port moves to one that the kernel picks. The next number up might be where another
 * program, which is not running yet, expects to serve.
 */
static Mapping *add_for_rule(AjPorts *ports, const AjRule *rule, GError **error)
{
    guint16 host_port = rule->destination.port;

    /* A port that was picked for IPv4 can be taken for IPv6. */
    for (int picks = 0;; picks++, host_port = 0) {
        g_autoptr(GError) failure = NULL;
        Mapping *mapping = add_mapping(ports, host_port, rule->number, &failure);

        if (mapping != NULL)
            return mapping;
        if (failure->code != EADDRINUSE || !aj_port_rule_may_move(rule) || picks == MAX_PICKS) {
            g_propagate_error(error, g_steal_pointer(&failure));
            aj_error_add_cure(error, "use another, as in --publish %s:%u",
                              host_port < 1024 ? "8080" : "0", (guint)rule->number);
            return NULL;
        }
    }
}

/* Returns a mapping that already does what the rule says, or NULL. */
static Mapping *find_for_rule(const AjPorts *ports, const AjRule *rule)
{
    for (guint i = 0; i < ports->mappings->len; i++) {
        Mapping *mapping = ports->mappings->pdata[i];

        if (mapping->jail_port == rule->number &&
            (mapping->host_port == rule->destination.port ||
             (mapping->rule != NULL && strcmp(mapping->rule->subject, rule->subject) == 0)))
            return mapping;
    }
    return NULL;
}

static gboolean publish(AjPorts *ports, const AjRule *rule, GError **error)
{
    if (!has_own_network(ports))
        return rule->destination.port == rule->number ||
               aj_fail(error, "with network = host a port cannot change its number; leave it out");
    if (!(ports->run->plan->features & AJ_HAS_OWN_NETWORK))
        return aj_fail(error, "a published port needs namespaces; see agentjail doctor");

    Mapping *mapping = find_for_rule(ports, rule);
    if (mapping == NULL && (mapping = add_for_rule(ports, rule, error)) == NULL)
        return FALSE;
    mapping->rule = rule;
    g_clear_handle_id(&mapping->timer, g_source_remove);
    return TRUE;
}

static void cut_tunnels(AjPorts *ports, guint16 host_port)
{
    for (guint i = ports->tunnels->len; i > 0; i--) {
        const Tunnel *tunnel = ports->tunnels->pdata[i - 1];

        if (tunnel->host_port != host_port)
            continue;
        aj_socket_set_abortive(tunnel->host.socket, TRUE);
        aj_socket_set_abortive(tunnel->jail.socket, TRUE);
        g_ptr_array_remove_index_fast(ports->tunnels, i - 1);
    }
}

/* Tells `agentjail ps`, and whoever asked, which ports are published now. */
static gboolean announce(const AjPorts *ports, GError **error)
{
    g_autoptr(GArray) list = g_array_new(FALSE, FALSE, sizeof(AjPublished));

    for (guint i = 0; i < ports->mappings->len; i++) {
        const Mapping *mapping = ports->mappings->pdata[i];

        g_array_append_vals(list, &(AjPublished){ mapping->host_port, mapping->jail_port }, 1);
    }
    if (ports->changed != NULL)
        ports->changed(ports->changed_data);
    return aj_published_write(ports->run->store, ports->run->id, list, error);
}

/* Nothing is closed until every new port is open, so a refused change cuts no connection. */
static gboolean match_rules(AjPorts *ports, GError **error)
{
    GPtrArray *rules = ports->run->plan->policy->rules[AJ_SECTION_PORTS];

    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (rule->verdict == AJ_VERDICT_PUBLISH && !publish(ports, rule, error)) {
            g_autofree char *origin = aj_origin_format(&rule->origin);

            g_prefix_error(error, "%s: ", origin);
            return FALSE;
        }
    }
    for (guint i = ports->mappings->len; i > 0; i--) {
        const Mapping *mapping = ports->mappings->pdata[i - 1];

        if (mapping->rule != NULL && !g_ptr_array_find(rules, mapping->rule, NULL)) {
            cut_tunnels(ports, mapping->host_port);
            g_ptr_array_remove_index(ports->mappings, i - 1);
        }
    }
    return announce(ports, error);
}

static void say_where(gpointer data, gpointer unused)
{
    const Mapping *mapping = data;

    (void)unused;
    if (mapping->rule->destination.port == 0)
        aj_say("port %u of the jail is at localhost:%u", mapping->jail_port, mapping->host_port);
    else if (mapping->rule->destination.port != mapping->host_port)
        aj_say("port %u is taken on the host, so the jail's is at localhost:%u", mapping->jail_port,
               mapping->host_port);
}

AjPorts *aj_ports_new(AjDecider *decider, const int *namespace, GError **error)
{
    AjPorts *ports = g_new(AjPorts, 1);

    *ports = (AjPorts){
        .run = decider->run,
        .questions = aj_port_questions_new(decider, ports),
        .namespace = namespace,
        .mappings = g_ptr_array_new_with_free_func(mapping_free),
        .tunnels = g_ptr_array_new_with_free_func(tunnel_free),
        .ever_open = g_hash_table_new(NULL, NULL),
        .jail_listeners = -1,
    };
    if (!match_rules(ports, error)) {
        aj_ports_free(ports);
        return NULL;
    }
    g_ptr_array_foreach(ports->mappings, say_where, NULL);
    return ports;
}

gboolean aj_ports_follow(AjPorts *ports, GError **error)
{
    if (!match_rules(ports, error))
        return FALSE;
    aj_port_questions_follow(ports->questions);
    return TRUE;
}

AjPortQuestions *aj_ports_questions(const AjPorts *ports)
{
    return ports->questions;
}

void aj_ports_free(AjPorts *ports)
{
    gint64 deadline = g_get_monotonic_time() + G_USEC_PER_SEC;

    for (guint i = 0; i < ports->tunnels->len && g_get_monotonic_time() < deadline; i++) {
        const Tunnel *tunnel = ports->tunnels->pdata[i];

        if (tunnel->host.pump != NULL)
            aj_pump_drain(tunnel->host.pump, LAST_BYTES_MS);
    }
    aj_port_questions_free(ports->questions);
    aj_published_remove(ports->run->store, ports->run->id);
    aj_fd_clear(&ports->jail_listeners);
    g_hash_table_unref(ports->ever_open);
    g_ptr_array_unref(ports->tunnels);
    g_ptr_array_unref(ports->mappings);
    g_free(ports);
}

static gboolean on_expired(gpointer mapping)
{
    AjPorts *ports = ((Mapping *)mapping)->ports;

    g_ptr_array_remove(ports->mappings, mapping);
    announce(ports, NULL);
    return G_SOURCE_REMOVE;
}

static Mapping *find_on_host(const AjPorts *ports, guint16 host_port)
{
    for (guint i = 0; i < ports->mappings->len; i++)
        if (((const Mapping *)ports->mappings->pdata[i])->host_port == host_port)
            return ports->mappings->pdata[i];
    return NULL;
}

gboolean aj_ports_open_briefly(AjPorts *ports, guint16 port, guint seconds, GError **error)
{
    Mapping *mapping = find_on_host(ports, port);

    /* A link to a published port of the host needs nothing more, also if that port has moved. */
    if (!has_own_network(ports) || (mapping != NULL && mapping->rule != NULL) ||
        aj_network_names_host_port(ports->run->plan->policy, port))
        return TRUE;
    if (mapping == NULL && (mapping = add_mapping(ports, port, port, error)) == NULL)
        return FALSE;

    g_clear_handle_id(&mapping->timer, g_source_remove);
    mapping->timer = g_timeout_add_seconds(seconds, on_expired, mapping);
    return announce(ports, error);
}

void aj_ports_on_change(AjPorts *ports, void (*changed)(gpointer data), gpointer data)
{
    ports->changed = changed;
    ports->changed_data = data;
}

GArray *aj_ports_in_use(const AjPorts *ports)
{
    GArray *numbers = g_array_new(FALSE, FALSE, sizeof(guint16));

    for (guint i = 0; i < ports->mappings->len; i++) {
        const Mapping *mapping = ports->mappings->pdata[i];

        g_array_append_val(numbers, mapping->host_port);
        g_array_append_val(numbers, mapping->jail_port);
    }
    return numbers;
}

guint16 aj_ports_find_host(const AjPorts *ports, guint16 jail_port)
{
    for (guint i = 0; i < ports->mappings->len; i++) {
        const Mapping *mapping = ports->mappings->pdata[i];

        if (mapping->jail_port == jail_port && mapping->rule != NULL)
            return mapping->host_port;
    }
    return 0;
}

gboolean aj_ports_was_open(const AjPorts *ports, guint16 port)
{
    return g_hash_table_contains(ports->ever_open, GUINT_TO_POINTER(port));
}

static gboolean open_listeners(gconstpointer unused, int *fd, GError **error)
{
    (void)unused;
    return (*fd = aj_listeners_open()) >= 0 || aj_fail_errno(error, "cannot list sockets");
}

int aj_ports_jail_listeners(AjPorts *ports)
{
    if (ports->jail_listeners < 0)
        aj_run_in_namespace(*ports->namespace, open_listeners, NULL, &ports->jail_listeners, NULL);
    return ports->jail_listeners;
}

gboolean aj_ports_jail_listens(AjPorts *ports, guint16 port)
{
    return aj_listeners_have(aj_ports_jail_listeners(ports), port);
}
