#include "net/ports.h"

#include <glib-unix.h>
#include <netinet/tcp.h>
#include <poll.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/pump.h"
#include "common/socket.h"
#include "host/loopback.h"
#include "jail/run_in_namespace.h"
#include "policy/network.h"

enum {
    MAX_BRIDGES = 512,
    HANDSHAKE_MS = 50,
    LAST_BYTES_MS = 200,
};

typedef struct {
    AjPorts *ports;
    guint16 host_port;
    guint16 jail_port;
    int listeners[2];
    guint watches[2];
    guint timer; /* where it is open only for a while */
} Door;

typedef struct Bridge Bridge;

/* One end of a connection, and the pump that fills it. */
typedef struct {
    Bridge *bridge;
    int socket;
    AjPump *pump;
} Bank;

struct Bridge {
    AjPorts *ports;
    Bank host;
    Bank jail;
};

struct AjPorts {
    const AjPolicy *policy;
    const int *namespace;
    GPtrArray *doors;
    GPtrArray *bridges;
    GHashTable *ever_open;
};

static void bridge_free(gpointer data)
{
    Bridge *bridge = data;

    g_clear_pointer(&bridge->host.pump, aj_pump_free);
    g_clear_pointer(&bridge->jail.pump, aj_pump_free);
    aj_fd_clear(&bridge->host.socket);
    aj_fd_clear(&bridge->jail.socket);
    g_free(bridge);
}

static void on_pump_ended(gpointer data)
{
    Bank *bank = data;
    Bridge *bridge = bank->bridge;

    gboolean was_cut = aj_pump_source_failed(bank->pump);

    /* A stream that was cut must not look whole. */
    if (was_cut)
        aj_socket_set_abortive(bank->socket, TRUE);
    else
        shutdown(bank->socket, SHUT_WR);
    g_clear_pointer(&bank->pump, aj_pump_free);
    if (was_cut || (bridge->host.pump == NULL && bridge->jail.pump == NULL))
        g_ptr_array_remove_fast(bridge->ports->bridges, bridge);
}

/* A server that is too busy to shake hands at once is still the one. */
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

static gboolean on_visitor(int listener, GIOCondition condition, gpointer data)
{
    const Door *door = data;
    AjPorts *ports = door->ports;
    int client = aj_socket_accept(listener, NULL);
    int server = -1;

    (void)condition;
    if (client < 0 || ports->bridges->len == MAX_BRIDGES ||
        !aj_run_in_namespace(*ports->namespace, dial_in_jail, &door->jail_port, &server, NULL) ||
        server < 0) {
        aj_socket_reset(&client);
        return G_SOURCE_CONTINUE;
    }

    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));

    Bridge *bridge = g_new(Bridge, 1);
    *bridge = (Bridge){
        ports,
        { bridge, client, aj_pump_new(server, client, NULL, on_pump_ended, &bridge->host) },
        { bridge, server, aj_pump_new(client, server, NULL, on_pump_ended, &bridge->jail) },
    };
    g_ptr_array_add(ports->bridges, bridge);
    return G_SOURCE_CONTINUE;
}

static void door_free(gpointer data)
{
    Door *door = data;

    for (gsize i = 0; i < G_N_ELEMENTS(door->listeners); i++) {
        g_clear_handle_id(&door->watches[i], g_source_remove);
        aj_fd_clear(&door->listeners[i]);
    }
    g_clear_handle_id(&door->timer, g_source_remove);
    g_free(door);
}

static gboolean listen_on(Door *door, gsize index, const AjAddress *loopback, GError **error)
{
    g_autoptr(GError) failure = NULL;
    int fd = aj_loopback_bind(SOCK_STREAM, &(AjEndpoint){ *loopback, door->host_port }, &failure);

    door->listeners[index] = fd;
    if (fd >= 0)
        door->watches[index] = g_unix_fd_add(fd, G_IO_IN, on_visitor, door);
    if (fd >= 0 || (!aj_address_is_v4(loopback) && aj_loopback_lacks_ipv6(failure)))
        return TRUE;

    if (failure->code == EADDRINUSE)
        return aj_fail(error, "port %u is taken on the host", door->host_port);
    aj_error_set(error, failure->code, "cannot listen on port %u of the host", door->host_port);
    return FALSE;
}

static gboolean has_own_network(const AjPorts *ports)
{
    return aj_policy_number(ports->policy, AJ_SETTING_NETWORK) != AJ_NETWORK_HOST;
}

static Door *open_door(AjPorts *ports, guint16 host_port, guint16 jail_port, GError **error)
{
    if (aj_network_judge_localhost(ports->policy, jail_port).verdict != AJ_VERDICT_DENY) {
        aj_fail(error, "port %u of the jail leads to the host, by a localhost rule", jail_port);
        return NULL;
    }

    Door *door = g_new(Door, 1);
    *door = (Door){ ports, host_port, jail_port, { -1, -1 }, { 0, 0 }, 0 };
    if (!listen_on(door, 0, &aj_loopback_v4, error) ||
        !listen_on(door, 1, &aj_loopback_v6, error)) {
        door_free(door);
        return NULL;
    }
    g_ptr_array_add(ports->doors, door);
    g_hash_table_add(ports->ever_open, GUINT_TO_POINTER(jail_port));
    return door;
}

static gboolean publish(AjPorts *ports, const AjRule *rule, GError **error)
{
    guint16 jail_port = rule->number;
    guint16 host_port = rule->destination.port;
    g_autofree char *origin = aj_origin_format(&rule->origin);

    if (!has_own_network(ports))
        return host_port == jail_port ||
               aj_fail(error,
                       "%s: with network = host a port cannot change its number; leave it out",
                       origin);
    if (open_door(ports, host_port, jail_port, error) != NULL)
        return TRUE;

    g_prefix_error(error, "%s: ", origin);
    aj_error_add_cure(error, "free it, or use another, as in --publish %u:%u",
                      host_port < 1024 ? 8080 : host_port % G_MAXUINT16 + 1, jail_port);
    return FALSE;
}

AjPorts *aj_ports_new(const AjPolicy *policy, const int *namespace, GError **error)
{
    const GPtrArray *rules = policy->rules[AJ_SECTION_PORTS];
    AjPorts *ports = g_new(AjPorts, 1);

    *ports = (AjPorts){
        policy,
        namespace,
        g_ptr_array_new_with_free_func(door_free),
        g_ptr_array_new_with_free_func(bridge_free),
        g_hash_table_new(NULL, NULL),
    };
    for (guint i = 0; i < rules->len; i++) {
        if (!publish(ports, rules->pdata[i], error)) {
            aj_ports_free(ports);
            return NULL;
        }
    }
    return ports;
}

void aj_ports_free(AjPorts *ports)
{
    gint64 deadline = g_get_monotonic_time() + G_USEC_PER_SEC;

    for (guint i = 0; i < ports->bridges->len && g_get_monotonic_time() < deadline; i++) {
        const Bridge *bridge = ports->bridges->pdata[i];

        if (bridge->host.pump != NULL)
            aj_pump_drain(bridge->host.pump, LAST_BYTES_MS);
    }
    g_hash_table_unref(ports->ever_open);
    g_ptr_array_unref(ports->bridges);
    g_ptr_array_unref(ports->doors);
    g_free(ports);
}

static gboolean on_time_up(gpointer door)
{
    g_ptr_array_remove_fast(((Door *)door)->ports->doors, door);
    return G_SOURCE_REMOVE;
}

static Door *find_door(const AjPorts *ports, guint16 port)
{
    for (guint i = 0; i < ports->doors->len; i++) {
        Door *door = ports->doors->pdata[i];

        if (door->jail_port == port && door->host_port == port)
            return door;
    }
    return NULL;
}

gboolean aj_ports_open_briefly(AjPorts *ports, guint16 port, guint seconds, GError **error)
{
    Door *door = find_door(ports, port);

    /* Under a localhost rule it is the host's own server that is meant. */
    if (!has_own_network(ports) || (door != NULL && door->timer == 0) ||
        aj_network_judge_localhost(ports->policy, port).verdict != AJ_VERDICT_DENY)
        return TRUE;
    if (door == NULL && (door = open_door(ports, port, port, error)) == NULL)
        return FALSE;

    g_clear_handle_id(&door->timer, g_source_remove);
    door->timer = g_timeout_add_seconds(seconds, on_time_up, door);
    return TRUE;
}

gboolean aj_ports_was_open(const AjPorts *ports, guint16 port)
{
    return g_hash_table_contains(ports->ever_open, GUINT_TO_POINTER(port));
}
