#include "net/gate/bpf_gate.h"

#include <glib-unix.h>
#include <linux/net_namespace.h>
#include <linux/rtnetlink.h>
#include <unistd.h>

#include "common/error.h"
#include "common/text.h"
#include "net/gate/bpf_maps.h"
#include "net/gate/gate_rows.h"

enum {
    REFUSALS_PER_TURN = 64,
};

/* The trie's rows for a synthetic address. They are removed when another name gets the address. */
typedef struct {
    char *name;
    AjAddress address;
    GArray *rows;
} NameRows;

typedef struct {
    AjGate gate;
    const AjRunContext *run;
    AjBpfMaps *maps;
    guint watch;
    GHashTable *owners; /* the address, as text → NameRows */
    GArray *rows;       /* all the trie's other rows */
} BpfGate;

static void name_rows_free(gpointer data)
{
    NameRows *owner = data;

    g_free(owner->name);
    g_array_unref(owner->rows);
    g_free(owner);
}

static void describe_call(const AjGateCall *call, AjDial *dial)
{
    g_autofree char *thread_name = g_strndup(call->thread_name, sizeof call->thread_name);

    *dial = (AjDial){ .destination.port = call->port, .is_tcp = call->is_tcp };
    memcpy(dial->destination.address.bytes, call->address.bytes, sizeof call->address);
    aj_caller_name_afterwards((pid_t)call->process, (pid_t)call->thread, thread_name, dial->program,
                              sizeof dial->program);
}

static void read_refusals(BpfGate *gate, guint most)
{
    AjGateCall call;
    AjDial dial;

    for (guint i = 0; i < most && aj_bpf_maps_next_refusal(gate->maps, &call); i++) {
        if (call.kind != AJ_CALL_OUTWARD) {
            gate->gate.judge->port_used(call.port, call.kind == AJ_CALL_LISTEN, gate->gate.data);
        } else {
            describe_call(&call, &dial);
            gate->gate.judge->refused(&dial, gate->gate.data);
        }
    }
}

static gboolean on_refusals(int fd, GIOCondition condition, gpointer gate)
{
    (void)fd, (void)condition;
    read_refusals(gate, REFUSALS_PER_TURN);
    return G_SOURCE_CONTINUE;
}

static void finish(AjGate *base)
{
    BpfGate *gate = (BpfGate *)base;
    guint64 lost = 0;

    read_refusals(gate, G_MAXUINT);
    aj_bpf_map_get(gate->maps, AJ_MAP_STATE, &(guint32){ AJ_STATE_LOST_REFUSALS }, &lost);
    if (lost > 0)
        base->judge->lost(lost, base->data);
}

static gboolean claim(AjGate *base, const AjEndpoint *client, guint16 relay_port, AjDial *dial)
{
    const AjBpfMaps *maps = ((BpfGate *)base)->maps;
    AjGateClientKey key = { .client_port = client->port, .relay_port = relay_port };
    AjGateCall call = { 0 };

    memcpy(key.client.bytes, client->address.bytes, sizeof key.client);
    if (!aj_bpf_map_get(maps, AJ_MAP_RECORDS, &key, &call) ||
        !aj_bpf_map_remove(maps, AJ_MAP_RECORDS, &key))
        return FALSE;

    describe_call(&call, dial);
    return TRUE;
}

static gboolean put_row(const BpfGate *gate, const AjGateRow *row)
{
    return aj_bpf_map_put(gate->maps, AJ_MAP_ALLOWLIST, &row->key, &row->entry);
}

static int compare_keys(gconstpointer a, gconstpointer b)
{
    return memcmp(&((const AjGateRow *)a)->key, &((const AjGateRow *)b)->key, sizeof(AjGateKey));
}

/* Takes `rows`. They go in before the old ones go out, so what both allow is never refused. */
static gboolean replace_rows(const BpfGate *gate, GArray **held, GArray *rows)
{
    g_autoptr(GArray) old = *held;
    gboolean is_whole = TRUE;

    *held = rows;
    g_array_sort(rows, compare_keys);
    for (guint i = 0; i < rows->len && is_whole; i++)
        is_whole = put_row(gate, &g_array_index(rows, AjGateRow, i));

    int failure = errno;
    for (guint i = 0; i < old->len; i++) {
        const AjGateRow *row = &g_array_index(old, AjGateRow, i);

        if (!g_array_binary_search(rows, row, compare_keys, NULL))
            aj_bpf_map_remove(gate->maps, AJ_MAP_ALLOWLIST, &row->key);
    }
    errno = failure;
    return is_whole;
}

static gboolean put_state(const BpfGate *gate, guint32 which, guint64 value)
{
    return aj_bpf_map_put(gate->maps, AJ_MAP_STATE, &which, &value);
}

static gboolean put_owner(const BpfGate *gate, NameRows *owner)
{
    return replace_rows(
        gate, &owner->rows,
        aj_gate_rows_for_name(gate->run->plan->policy, owner->name, &owner->address));
}

static gboolean put_name(BpfGate *gate, const char *name, const AjAddress *address)
{
    g_autofree char *text = aj_address_format(address);
    NameRows *owner = g_hash_table_lookup(gate->owners, text);

    if (owner != NULL && strcmp(owner->name, name) == 0)
        return TRUE;
    if (owner == NULL) {
        owner = g_new(NameRows, 1);
        *owner = (NameRows){ NULL, *address, g_array_new(FALSE, FALSE, sizeof(AjGateRow)) };
        g_hash_table_insert(gate->owners, g_steal_pointer(&text), owner);
    }
    g_free(owner->name);
    owner->name = g_strdup(name);
    return put_owner(gate, owner);
}

static gboolean put_policy(BpfGate *gate)
{
    GHashTableIter owners;
    gpointer owner;

    g_hash_table_iter_init(&owners, gate->owners);
    while (g_hash_table_iter_next(&owners, NULL, &owner))
        if (!put_owner(gate, owner))
            return FALSE;
    return replace_rows(gate, &gate->rows, aj_gate_rows_for_policy(gate->run->plan->policy));
}

static gboolean put_verdict(BpfGate *gate, const AjEndpoint *endpoint, AjVerdict verdict)
{
    g_autofree char *text = aj_address_format(&endpoint->address);
    NameRows *owner = g_hash_table_lookup(gate->owners, text);
    AjGateRow row = aj_gate_row_exact(endpoint, verdict);

    g_array_append_val(owner != NULL ? owner->rows : gate->rows, row);
    return put_row(gate, &row);
}

static gboolean update(AjGate *base, const AjGateFact *fact)
{
    BpfGate *gate = (BpfGate *)base;
    const AjEndpoint *endpoint = &fact->endpoint;

    switch (fact->kind) {
    case AJ_FACT_RELAY:
        return put_state(gate,
                         aj_address_is_v4(&endpoint->address) ? AJ_STATE_RELAY_PORT_V4
                                                              : AJ_STATE_RELAY_PORT_V6,
                         endpoint->port);
    case AJ_FACT_CAN_ASK:
        return put_state(gate, AJ_STATE_CAN_ASK, TRUE);
    case AJ_FACT_NAME:
        return put_name(gate, fact->name, &endpoint->address);
    case AJ_FACT_POLICY:
        return put_policy(gate);
    default:
        return put_verdict(gate, endpoint, fact->verdict);
    }
}

static void free_gate(AjGate *base)
{
    BpfGate *gate = (BpfGate *)base;

    g_clear_handle_id(&gate->watch, g_source_remove);
    aj_bpf_maps_free(gate->maps);
    g_hash_table_unref(gate->owners);
    g_array_unref(gate->rows);
    g_free(gate);
}

/* The gate needs this id to look for the host's servers. It gives the jail no access to them. */
static gboolean name_host_network(int socket, GError **error)
{
    struct {
        struct nlmsghdr header;
        guint32 family;
        struct {
            struct nlattr header;
            guint32 value;
        } pid, id;
    } request = {
        { sizeof request, RTM_NEWNSID, .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK },
        AF_UNSPEC,
        { { sizeof request.pid, NETNSA_PID }, getpid() },
        { { sizeof request.id, NETNSA_NSID }, AJ_GATE_HOST_NETWORK },
    };
    struct {
        struct nlmsghdr header;
        struct nlmsgerr body;
    } reply;

    if (send(socket, &request, sizeof request, 0) >= 0 &&
        recv(socket, &reply, sizeof reply, 0) == sizeof reply)
        errno = -reply.body.error;
    return errno == 0 || aj_fail_errno(error, "cannot show the gate the host's network");
}

AjGate *aj_bpf_gate_new(const AjRunContext *run, const char *helper, int cgroup, int socket,
                        GError **error)
{
    AjBpfMaps *maps =
        name_host_network(socket, error) ? aj_bpf_maps_attach(helper, cgroup, socket, error) : NULL;

    if (maps == NULL)
        return NULL;

    BpfGate *gate = g_new(BpfGate, 1);
    *gate = (BpfGate){
        .gate = { .claim = claim, .update = update, .finish = finish, .free = free_gate },
        .run = run,
        .maps = maps,
        .watch = g_unix_fd_add(aj_bpf_maps_refusal_fd(maps), G_IO_IN, on_refusals, gate),
        .owners = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, name_rows_free),
        .rows = g_array_new(FALSE, FALSE, sizeof(AjGateRow)),
    };
    if (put_policy(gate))
        return &gate->gate;

    aj_fail_errno(error, "cannot fill the gate's maps");
    free_gate(&gate->gate);
    return NULL;
}
