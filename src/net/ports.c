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
    MAX_TUNNELS = 512,
    HANDSHAKE_MS = 50,
    LAST_BYTES_MS = 200,
};

typedef struct {
    AjPorts *ports;
    guint16 host_port;
    guint16 jail_port;
    int listeners[2];
    guint watches[2];
    guint timer; /* 0 unless the port is published only briefly */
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
    Side host;
    Side jail;
};

struct AjPorts {
    const AjRunContext *run;
    const int *namespace;
    GPtrArray *mappings;
    GPtrArray *tunnels;
    GHashTable *ever_open;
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

static gboolean listen_on(Mapping *mapping, gsize index, const AjAddress *loopback, GError **error)
{
    g_autoptr(GError) failure = NULL;
    int fd =
        aj_loopback_bind(SOCK_STREAM, &(AjEndpoint){ *loopback, mapping->host_port }, &failure);

    mapping->listeners[index] = fd;
    if (fd >= 0)
        mapping->watches[index] = g_unix_fd_add(fd, G_IO_IN, on_client, mapping);
    if (fd >= 0 || (!aj_address_is_v4(loopback) && aj_loopback_lacks_ipv6(failure)))
        return TRUE;

    if (failure->code == EADDRINUSE)
        return aj_fail(error, "port %u is taken on the host", mapping->host_port);
    aj_error_set(error, failure->code, "cannot listen on port %u of the host", mapping->host_port);
    return FALSE;
}

static gboolean has_own_network(const AjPorts *ports)
{
    return aj_policy_number(ports->run->plan->policy, AJ_SETTING_NETWORK) != AJ_NETWORK_HOST;
}

static Mapping *add_mapping(AjPorts *ports, guint16 host_port, guint16 jail_port, GError **error)
{
    if (aj_network_judge_localhost(ports->run->plan->policy, jail_port).verdict !=
        AJ_VERDICT_DENY) {
        aj_fail(error, "port %u of the jail leads to the host, by a localhost rule", jail_port);
        return NULL;
    }

    Mapping *mapping = g_new(Mapping, 1);
    *mapping = (Mapping){ ports, host_port, jail_port, { -1, -1 }, { 0, 0 }, 0 };
    if (!listen_on(mapping, 0, &aj_loopback_v4, error) ||
        !listen_on(mapping, 1, &aj_loopback_v6, error)) {
        mapping_free(mapping);
        return NULL;
    }
    g_ptr_array_add(ports->mappings, mapping);
    g_hash_table_add(ports->ever_open, GUINT_TO_POINTER(jail_port));
    return mapping;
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
    if (add_mapping(ports, host_port, jail_port, error) != NULL)
        return TRUE;

    g_prefix_error(error, "%s: ", origin);
    aj_error_add_cure(error, "free it, or use another, as in --publish %u:%u",
                      host_port < 1024 ? 8080 : host_port % G_MAXUINT16 + 1, jail_port);
    return FALSE;
}

AjPorts *aj_ports_new(const AjRunContext *run, const int *namespace, GError **error)
{
    const GPtrArray *rules = run->plan->policy->rules[AJ_SECTION_PORTS];
    AjPorts *ports = g_new(AjPorts, 1);

    *ports = (AjPorts){
        run,
        namespace,
        g_ptr_array_new_with_free_func(mapping_free),
        g_ptr_array_new_with_free_func(tunnel_free),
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

    for (guint i = 0; i < ports->tunnels->len && g_get_monotonic_time() < deadline; i++) {
        const Tunnel *tunnel = ports->tunnels->pdata[i];

        if (tunnel->host.pump != NULL)
            aj_pump_drain(tunnel->host.pump, LAST_BYTES_MS);
    }
    g_hash_table_unref(ports->ever_open);
    g_ptr_array_unref(ports->tunnels);
    g_ptr_array_unref(ports->mappings);
    g_free(ports);
}

static gboolean on_expired(gpointer mapping)
{
    g_ptr_array_remove_fast(((Mapping *)mapping)->ports->mappings, mapping);
    return G_SOURCE_REMOVE;
}

static Mapping *find_mapping(const AjPorts *ports, guint16 port)
{
    for (guint i = 0; i < ports->mappings->len; i++) {
        Mapping *mapping = ports->mappings->pdata[i];

        if (mapping->jail_port == port && mapping->host_port == port)
            return mapping;
    }
    return NULL;
}

gboolean aj_ports_open_briefly(AjPorts *ports, guint16 port, guint seconds, GError **error)
{
    Mapping *mapping = find_mapping(ports, port);

    /* With a localhost rule, the port refers to the host's own server. */
    if (!has_own_network(ports) || (mapping != NULL && mapping->timer == 0) ||
        aj_network_judge_localhost(ports->run->plan->policy, port).verdict != AJ_VERDICT_DENY)
        return TRUE;
    if (mapping == NULL && (mapping = add_mapping(ports, port, port, error)) == NULL)
        return FALSE;

    g_clear_handle_id(&mapping->timer, g_source_remove);
    mapping->timer = g_timeout_add_seconds(seconds, on_expired, mapping);
    return TRUE;
}

gboolean aj_ports_was_open(const AjPorts *ports, guint16 port)
{
    return g_hash_table_contains(ports->ever_open, GUINT_TO_POINTER(port));
}
