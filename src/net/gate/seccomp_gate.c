#include "net/gate/seccomp_gate.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>

#include "common/error.h"
#include "common/fd.h"
#include "jail/caller.h"
#include "jail/io_timeout.h"

enum {
    MAX_RECORDS = 16384,
    HANDSHAKE_MS = 10,
};

typedef struct {
    AjGate gate;
    AjSeccompListener *listener;
    gboolean shares_host_network;
    GHashTable *records; /* client and relay port → AjDial */
} SeccompGate;

static char *record_key(const AjEndpoint *client, guint16 relay_port)
{
    g_autofree char *name = aj_endpoint_format(client);

    return g_strdup_printf("%s %u", name, relay_port);
}

static gboolean claim(AjGate *gate, const AjEndpoint *client, guint16 relay_port, AjDial *dial)
{
    GHashTable *records = ((SeccompGate *)gate)->records;
    g_autofree char *key = record_key(client, relay_port);
    const AjDial *record = g_hash_table_lookup(records, key);

    if (record == NULL)
        return FALSE;
    *dial = *record;
    return g_hash_table_remove(records, key);
}

static void add_record(SeccompGate *gate, int socket, const AjEndpoint *relay, const AjDial *dial)
{
    AjSockaddr source = { 0 };
    socklen_t length = sizeof source;
    AjEndpoint client;

    /* Records pile up only if the jail aborts handshakes, and clearing them hurts only the jail. */
    if (g_hash_table_size(gate->records) == MAX_RECORDS)
        g_hash_table_remove_all(gate->records);
    if (getsockname(socket, &source.any, &length) == 0 &&
        aj_endpoint_from_sockaddr(&source.any, length, &client))
        g_hash_table_replace(gate->records, record_key(&client, relay->port),
                             g_memdup2(dial, sizeof *dial));
}

static int start_connect(int socket, int flags, const AjSockaddr *address, socklen_t length)
{
    if (fcntl(socket, F_SETFL, flags | O_NONBLOCK) < 0)
        return errno;

    int result = connect(socket, &address->any, length) == 0 ? 0 : errno;
    fcntl(socket, F_SETFL, flags);
    return result == EINTR ? EINPROGRESS : result;
}

/* On loopback the handshake is over at once, unless the backlog is full. */
static int finish_connect(int socket, int flags, const AjSockaddr *address, socklen_t length)
{
    if (poll(&(struct pollfd){ socket, POLLOUT, 0 }, 1, HANDSHAKE_MS) <= 0)
        return ETIMEDOUT;
    return start_connect(socket, flags, address, length);
}

static int redirect(SeccompGate *gate, int socket, int family, const AjEndpoint *relay,
                    const AjDial *dial)
{
    AjSockaddr address;
    socklen_t length = aj_endpoint_to_sockaddr(relay, family, &address);
    int flags = fcntl(socket, F_GETFL);
    int result = flags < 0 ? errno : start_connect(socket, flags, &address, length);

    if (result == EINPROGRESS)
        add_record(gate, socket, relay, dial);
    /* On a socket that is connecting, connect() ignores the address and waits for the outcome. */
    if ((result == EINPROGRESS || result == EALREADY) && !(flags & O_NONBLOCK))
        return gate->shares_host_network ? finish_connect(socket, flags, &address, length)
                                         : AJ_CARRY_ON;
    return result;
}

static int socket_option(int socket, int name)
{
    int value;
    socklen_t length = sizeof value;

    return getsockopt(socket, SOL_SOCKET, name, &value, &length) == 0 ? value : -1;
}

static int note_unexamined(const SeccompGate *gate)
{
    /* Other errors mean a bad argument or a dead caller, which the kernel will report. */
    if (errno == EPERM || errno == EMFILE || errno == ENFILE)
        gate->gate.judge->missed(errno, gate->gate.data);
    return AJ_CARRY_ON;
}

static int route_socket(SeccompGate *gate, const struct seccomp_notif *request, int family,
                        AjDial *dial)
{
    aj_autofd int socket = aj_caller_take_fd((pid_t)request->pid, (int)request->data.args[0]);
    AjEndpoint relay;

    if (socket < 0)
        return note_unexamined(gate);
    aj_caller_name((pid_t)request->pid, dial->program, sizeof dial->program);

    if (!aj_seccomp_listener_still_waits(gate->listener, request->id) ||
        socket_option(socket, SO_DOMAIN) != family)
        return AJ_CARRY_ON;

    dial->is_tcp = socket_option(socket, SO_PROTOCOL) == IPPROTO_TCP;
    switch (gate->gate.judge->route(dial, socket, &relay, gate->gate.data)) {
    case AJ_ROUTE_STAY:
        return AJ_CARRY_ON;
    case AJ_ROUTE_RELAY:
        return redirect(gate, socket, family, &relay, dial);
    case AJ_ROUTE_NO_SERVER:
        return ECONNREFUSED;
    default:
        return EPERM;
    }
}

/*
 * The caller can change its arguments after we have read them, but gains nothing. A call that
 * continues runs in a namespace with no route out, or is refused by Landlock, and the relay serves
 * only what was recorded here.
 */
static int examine(SeccompGate *gate, const struct seccomp_notif *request)
{
    AjSockaddr address = { 0 };
    socklen_t length = MIN((guint32)request->data.args[2], sizeof address);
    AjDial dial = { 0 };

    if (!aj_caller_read((pid_t)request->pid, request->data.args[1], &address, length))
        return note_unexamined(gate);
    if (!aj_endpoint_from_sockaddr(&address.any, length, &dial.destination))
        return AJ_CARRY_ON;
    if (!gate->gate.judge->may_leave(&dial.destination, gate->gate.data)) {
        gate->gate.judge->port_used(dial.destination.port, FALSE, gate->gate.data);
        return AJ_CARRY_ON;
    }

    int answer =
        aj_io_timeout(TRUE) ? route_socket(gate, request, address.any.sa_family, &dial) : EPERM;
    aj_io_timeout(FALSE);
    return answer;
}

static void on_connect(const struct seccomp_notif *request, gpointer data)
{
    SeccompGate *gate = data;

    aj_seccomp_listener_answer(gate->listener, request->id, examine(gate, request));
}

/* listen() is intercepted only to ask or tell the user about a server that is not published. */
static void on_listen(const struct seccomp_notif *request, gpointer data)
{
    SeccompGate *gate = data;
    AjSockaddr address = { 0 };
    socklen_t length = sizeof address;
    AjEndpoint bound;
    int socket = aj_io_timeout(TRUE)
                     ? aj_caller_take_fd((pid_t)request->pid, (int)request->data.args[0])
                     : -1;

    if (socket >= 0 && getsockname(socket, &address.any, &length) == 0 &&
        aj_endpoint_from_sockaddr(&address.any, length, &bound))
        gate->gate.judge->port_used(bound.port, TRUE, gate->gate.data);
    aj_fd_clear(&socket);
    aj_io_timeout(FALSE);
    aj_seccomp_listener_answer(gate->listener, request->id, AJ_CARRY_ON);
}

static void free_gate(AjGate *gate)
{
    g_hash_table_unref(((SeccompGate *)gate)->records);
    g_free(gate);
}

AjGate *aj_seccomp_gate_new(AjSeccompListener *listener, gboolean shares_host_network)
{
    SeccompGate *gate = g_new(SeccompGate, 1);

    *gate = (SeccompGate){
        .gate = { .claim = claim, .free = free_gate },
        .shares_host_network = shares_host_network,
        .listener = listener,
        .records = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
    };
    aj_seccomp_listener_route(listener, SYS_connect, on_connect, gate);
    aj_seccomp_listener_route(listener, SYS_listen, on_listen, gate);
    return &gate->gate;
}
