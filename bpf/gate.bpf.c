/*
 * The eBPF gate. Its maps affect one network namespace, and can redirect a connection only to an
 * address inside that namespace. Of the host's namespace, it only looks up which ports listen.
 */
#include <linux/bpf.h>
#include <linux/in.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "gate_maps.h"

#define MAPPED bpf_htonl(0xffff)
#define LOOPBACK bpf_htonl(0x7f000001)     /* 127.0.0.1 */
#define JAIL_ADDRESS bpf_htonl(0xc6120001) /* 198.18.0.1 */

enum {
    REFUSE,
    PASS,
};

/* The cookie of the jail's network namespace. It is frozen when the program is loaded. */
const volatile __u64 jail_namespace SEC(".rodata.namespace") = 0;

/* A socket's last redirection. */
typedef struct {
    AjGateCall call;
    AjGateAddress relay;
    __u32 relay_port;
} Redirect;

struct {
    __uint(type, BPF_MAP_TYPE_LPM_TRIE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1 << 19);
    __type(key, AjGateKey);
    __type(value, AjGateEntry);
} aj_allowlist SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, AJ_STATE_COUNT);
    __type(key, __u32);
    __type(value, __u64);
} aj_state SEC(".maps");

/* Entries pile up only if the jail aborts handshakes on purpose, which harms only that jail. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1 << 14);
    __type(key, AjGateClientKey);
    __type(value, AjGateCall);
} aj_records SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, AJ_GATE_RING_BYTES);
} aj_refusals SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_SK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, Redirect);
} aj_redirects SEC(".maps");

typedef union {
    AjGateEntry entry;
    __u32 number;
} Packed;

/* The verifier checks a global function once, and not on every path. That shortens start-up. */
__attribute__((noinline)) __u32 aj_look_up(const AjGateKey *key)
{
    if (!key)
        return 0;

    /* Linux 6.1 does not accept a global function's argument as a map key. */
    AjGateKey copy = *key;
    const Packed *found = bpf_map_lookup_elem(&aj_allowlist, &copy);

    return found ? found->number : 0;
}

AJ_GATE_INLINE AjGateEntry look_up(const AjGateKey *key)
{
    return (Packed){ .number = aj_look_up(key) }.entry;
}

AJ_GATE_INLINE __u64 read_state(__u32 which)
{
    const __u64 *value = bpf_map_lookup_elem(&aj_state, &which);

    return value ? *value : 0;
}

AJ_GATE_INLINE AjGateAddress from_v4(__u32 address)
{
    return (AjGateAddress){ .words = { 0, 0, MAPPED, address } };
}

/* A macro, since the verifier allows only plain reads of a context's fields. */
#define FROM_V6(field)                                                                             \
    ((AjGateAddress){ .words = { (field)[0], (field)[1], (field)[2], (field)[3] } })

AJ_GATE_INLINE int is_v4(const AjGateAddress *address)
{
    return (address->words[0] | address->words[1]) == 0 && address->words[2] == MAPPED;
}

/* This must agree with aj_loopback_holds(). */
AJ_GATE_INLINE int is_inside(const AjGateAddress *address)
{
    __u32 last = address->words[3];

    if (is_v4(address))
        return bpf_ntohl(last) >> 24 == 127 || last == JAIL_ADDRESS || last == 0;
    return (address->words[0] | address->words[1] | address->words[2]) == 0 && bpf_ntohl(last) <= 1;
}

/* For an address that is inside. This must agree with aj_loopback_is_localhost(). */
AJ_GATE_INLINE int is_localhost(const AjGateAddress *address)
{
    return !is_v4(address) || address->words[3] == LOOPBACK || address->words[3] == 0;
}

__attribute__((noinline)) __u32 aj_decide(const AjGateAddress *address, __u32 port)
{
    return address ? aj_gate_decide(look_up, address, is_v4(address), port, is_inside(address))
                   : AJ_GATE_DENY;
}

AJ_GATE_INLINE int is_other_namespace(struct bpf_sock_addr *context)
{
    return bpf_get_netns_cookie(context) != jail_namespace;
}

AJ_GATE_INLINE int refuse(AjGateCall *call)
{
    __u32 which = AJ_STATE_LOST_REFUSALS;
    __u64 *lost = bpf_map_lookup_elem(&aj_state, &which);

    if (bpf_ringbuf_output(&aj_refusals, call, sizeof *call, 0) != 0 && lost)
        __sync_fetch_and_add(lost, 1);
    return REFUSE;
}

AJ_GATE_INLINE int report(AjGateCallKind kind, __u16 port)
{
    AjGateCall call = { .port = port, .kind = kind };

    bpf_ringbuf_output(&aj_refusals, &call, sizeof call, 0);
    return PASS;
}

AJ_GATE_INLINE int report_first_use(__u16 port)
{
    static __u8 reported[8192];
    __u64 index = port / 8;

    /* Older verifiers lose a number's bounds in a byte swap, and clang would drop the mask. */
    asm volatile("" : "+r"(index));
    __u8 *byte = &reported[index & (sizeof reported - 1)];

    if (*byte & 1 << port % 8)
        return PASS;
    *byte |= 1 << port % 8;
    return report(AJ_CALL_INWARD, port);
}

AJ_GATE_INLINE int finds(struct bpf_sock *server)
{
    if (!server)
        return 0;
    bpf_sk_release(server);
    return 1;
}

AJ_GATE_INLINE int has_server_at(struct bpf_sock_addr *context, __u64 namespace, __u32 address,
                                 __u16 port)
{
    struct bpf_sock_tuple v4 = { .ipv4 = { .daddr = address, .dport = bpf_htons(port) } };

    return finds(bpf_sk_lookup_tcp(context, &v4, sizeof v4.ipv4, namespace, 0));
}

/* Whether a server listens at 127.0.0.1 or ::1 of a network namespace. */
AJ_GATE_INLINE int has_server(struct bpf_sock_addr *context, __u64 namespace, __u16 port)
{
    struct bpf_sock_tuple v6 = { .ipv6 = { .daddr[3] = bpf_htonl(1), .dport = bpf_htons(port) } };

    return has_server_at(context, namespace, LOOPBACK, port) ||
           finds(bpf_sk_lookup_tcp(context, &v6, sizeof v6.ipv6, namespace, 0));
}

/* For an address that is inside. This must agree with aj_egress_leads_to_host(). */
AJ_GATE_INLINE int only_host_serves(struct bpf_sock_addr *context, const AjGateAddress *address,
                                    __u16 port)
{
    __u32 v4 = address->words[3];

    if (has_server(context, BPF_F_CURRENT_NETNS, port) ||
        !has_server(context, AJ_GATE_HOST_NETWORK, port))
        return 0;
    return is_localhost(address) ||
           (v4 != JAIL_ADDRESS && !has_server_at(context, BPF_F_CURRENT_NETNS, v4, port) &&
            has_server_at(context, AJ_GATE_HOST_NETWORK, INADDR_ANY, port));
}

/* Decides on a connect(). If it is allowed, sets *address and the context's port to the relay's. */
AJ_GATE_INLINE int route(struct bpf_sock_addr *context, AjGateAddress *address)
{
    int inside = is_inside(address);
    int is_tcp = context->protocol == IPPROTO_TCP;
    __u16 port = bpf_ntohs(context->user_port);

    if (is_other_namespace(context) || (inside && !is_tcp))
        return PASS;

    AjGateVerdict verdict = aj_decide(address, port);
    int may_leave =
        verdict == AJ_GATE_ALLOW || (verdict == AJ_GATE_ASK && read_state(AJ_STATE_CAN_ASK));

    /* The jail's own server wins. If neither has one, the kernel refuses the connection itself. */
    if (inside && (!may_leave || !only_host_serves(context, address, port)))
        return report_first_use(port);

    __u64 ids = bpf_get_current_pid_tgid();
    Redirect next = { { *address, port, is_tcp, AJ_CALL_OUTWARD, ids >> 32, ids, "" },
                      *address,
                      port };

    bpf_get_current_comm(next.call.thread_name, sizeof next.call.thread_name);
    if (is_tcp && (port == 0 || !may_leave))
        return refuse(&next.call);

    if (is_v4(address)) {
        next.relay = from_v4(JAIL_ADDRESS);
        next.relay_port = (__u16)read_state(AJ_STATE_RELAY_PORT_V4);
    } else {
        next.relay = (AjGateAddress){ .words = { 0, 0, 0, bpf_htonl(1) } };
        next.relay_port = (__u16)read_state(AJ_STATE_RELAY_PORT_V6);
    }

    Redirect *redirect =
        bpf_sk_storage_get(&aj_redirects, context->sk, 0, BPF_SK_STORAGE_GET_F_CREATE);
    if (!redirect || next.relay_port == 0)
        return refuse(&next.call);

    /* The relay's port is closed for UDP, so only the connect() succeeds. See net/datagrams.h. */
    if (!is_tcp)
        bpf_ringbuf_output(&aj_refusals, &next.call, sizeof next.call, 0);
    *redirect = next;
    *address = next.relay;
    context->user_port = bpf_htons(next.relay_port);
    return PASS;
}

/* NULL if the socket was not redirected, or has been connected elsewhere since. */
AJ_GATE_INLINE const Redirect *find_redirect(struct bpf_sock *socket, AjGateAddress peer,
                                             __u32 port)
{
    const Redirect *redirect = socket ? bpf_sk_storage_get(&aj_redirects, socket, 0, 0) : 0;

    if (!redirect || redirect->relay_port != port || redirect->relay.words[2] != peer.words[2] ||
        redirect->relay.words[3] != peer.words[3])
        return 0;
    return redirect;
}

AJ_GATE_INLINE void write_v6(struct bpf_sock_addr *context, const AjGateAddress *address)
{
    context->user_ip6[0] = address->words[0];
    context->user_ip6[1] = address->words[1];
    context->user_ip6[2] = address->words[2];
    context->user_ip6[3] = address->words[3];
}

SEC("cgroup/connect4")
int aj_connect4(struct bpf_sock_addr *context)
{
    AjGateAddress address = from_v4(context->user_ip4);
    int outcome = route(context, &address);

    context->user_ip4 = address.words[3];
    return outcome;
}

SEC("cgroup/connect6")
int aj_connect6(struct bpf_sock_addr *context)
{
    AjGateAddress address = FROM_V6(context->user_ip6);
    int outcome = route(context, &address);

    write_v6(context, &address);
    return outcome;
}

SEC("cgroup/sendmsg4")
int aj_sendmsg4(struct bpf_sock_addr *context)
{
    AjGateAddress address = from_v4(context->user_ip4);

    return is_inside(&address) || is_other_namespace(context) ? PASS : REFUSE;
}

SEC("cgroup/sendmsg6")
int aj_sendmsg6(struct bpf_sock_addr *context)
{
    AjGateAddress address = FROM_V6(context->user_ip6);

    return is_inside(&address) || is_other_namespace(context) ? PASS : REFUSE;
}

SEC("cgroup/getpeername4")
int aj_peername4(struct bpf_sock_addr *context)
{
    const Redirect *redirect =
        find_redirect(context->sk, from_v4(context->user_ip4), bpf_ntohs(context->user_port));

    if (redirect) {
        context->user_ip4 = redirect->call.address.words[3];
        context->user_port = bpf_htons(redirect->call.port);
    }
    return PASS;
}

SEC("cgroup/getpeername6")
int aj_peername6(struct bpf_sock_addr *context)
{
    const Redirect *redirect =
        find_redirect(context->sk, FROM_V6(context->user_ip6), bpf_ntohs(context->user_port));

    if (redirect) {
        write_v6(context, &redirect->call.address);
        context->user_port = bpf_htons(redirect->call.port);
    }
    return PASS;
}

/*
 * Records the real destination under the client's port, by which the relay looks it up. The kernel
 * chooses that port only after connect4 has run.
 */
SEC("sockops")
int aj_record(struct bpf_sock_ops *context)
{
    if (context->op == BPF_SOCK_OPS_TCP_LISTEN_CB &&
        bpf_get_netns_cookie(context) == jail_namespace)
        return report(AJ_CALL_LISTEN, context->local_port);
    if (context->op != BPF_SOCK_OPS_TCP_CONNECT_CB)
        return PASS;

    struct bpf_sock *socket = context->sk;
    const Redirect *last = socket ? bpf_sk_storage_get(&aj_redirects, socket, 0, 0) : 0;
    if (!last || last->relay_port != bpf_ntohl(context->remote_port))
        return PASS;

    AjGateClientKey key = { FROM_V6(context->local_ip6), context->local_port, last->relay_port };
    AjGateAddress client_v4 = from_v4(context->local_ip4);

    if (is_v4(&last->relay))
        key.client = client_v4;
    bpf_map_update_elem(&aj_records, &key, &last->call, BPF_ANY);
    return PASS;
}

char aj_license[] SEC("license") = "MIT";
