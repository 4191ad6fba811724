/* What the eBPF gate and the supervisor share: the layout of the maps, and how they are read. */
#pragma once

#include <linux/types.h>

/* In the order in which agentjail-attach hands them over. */
typedef enum {
    AJ_MAP_ALLOWLIST, /* a prefix trie: AjGateKey → AjGateEntry */
    AJ_MAP_STATE,     /* an array: AjGateState → __u64 */
    AJ_MAP_RECORDS,   /* AjGateClientKey → AjGateCall, for connections not yet accepted */
    AJ_MAP_REFUSALS,  /* a ring buffer of AjGateCall */
    AJ_MAP_COUNT,
} AjGateMap;

enum {
    AJ_GATE_RING_BYTES = 512 * 1024,
    AJ_GATE_KEY_HEAD_BITS = 32, /* table, family and port always match in full */
    AJ_GATE_HOST_NETWORK = 0,   /* the id by which the jail's network namespace knows the host's */
};

typedef enum {
    AJ_STATE_RELAY_PORT_V4,
    AJ_STATE_RELAY_PORT_V6,
    AJ_STATE_CAN_ASK,
    AJ_STATE_LOST_REFUSALS,
    AJ_STATE_COUNT,
} AjGateState;

typedef enum {
    AJ_TABLE_EXACT,     /* names' addresses, the host's loopback ports, and this run's answers */
    AJ_TABLE_OVERRIDES, /* --deny */
    AJ_TABLE_RULES,
    AJ_TABLE_ANSWERS, /* remembered answers */
    AJ_TABLE_CLASSES,
} AjGateTable;

typedef enum {
    AJ_GATE_STAY, /* no entry */
    AJ_GATE_DENY,
    AJ_GATE_ASK,
    AJ_GATE_ALLOW,
} AjGateVerdict;

/* An IPv4 address is IPv4-mapped. */
typedef union {
    __u8 bytes[16];
    __u32 words[4];
} AjGateAddress;

typedef struct {
    __u32 bits;
    __u8 table;
    __u8 is_v4; /* No IPv6 prefix holds an IPv4 address. */
    __u16 port; /* 0 for any */
    AjGateAddress address;
} AjGateKey;

typedef struct {
    __u16 rank; /* the rule's specificity */
    __u8 verdict;
    __u8 class; /* an AjAddressClass: that of the addresses, or the highest that a rule allows */
} AjGateEntry;

/* Identifies a connection as the relay sees it. */
typedef struct {
    AjGateAddress client;
    __u16 client_port;
    __u16 relay_port;
} AjGateClientKey;

typedef enum {
    AJ_CALL_OUTWARD,
    /* These two are reported and not refused. Only their port is set. */
    AJ_CALL_LISTEN,
    AJ_CALL_INWARD, /* the first connect() to a port of the jail's own loopback */
} AjGateCallKind;

/* One connect() or listen(). The ids are those of the machine's first PID namespace. */
typedef struct {
    AjGateAddress address;
    __u16 port;
    __u8 is_tcp;
    __u8 kind;
    __u32 process;
    __u32 thread;
    char thread_name[16];
} AjGateCall;

#define AJ_GATE_INLINE static inline __attribute__((always_inline))

/* The longest match in the trie. Without a match it is all zero, which is AJ_GATE_STAY. */
typedef AjGateEntry (*AjGateLookUp)(const AjGateKey *key);

AJ_GATE_INLINE AjGateEntry aj_gate_find(AjGateLookUp look_up, AjGateKey *key, __u8 table,
                                        __u16 port)
{
    key->table = table;
    key->port = port;
    AjGateEntry for_port = look_up(key);

    key->port = 0;
    AjGateEntry for_any = look_up(key);

    return for_port.rank > for_any.rank ? for_port : for_any;
}

/*
 * This mirrors aj_network_judge_address(), except for what a trie cannot know: the machine's own
 * addresses, and IPv4 embedded in IPv6. The supervisor handles those, as it judges every connection
 * again. The rows for the host's loopback are under the address ::, however it was dialled.
 */
AJ_GATE_INLINE AjGateVerdict aj_gate_decide(AjGateLookUp look_up, const AjGateAddress *address,
                                            int is_v4, __u16 port, int is_localhost)
{
    AjGateKey key = { AJ_GATE_KEY_HEAD_BITS + 128, 0, is_v4 != 0, 0, *address };

    if (is_localhost)
        key = (AjGateKey){ .bits = key.bits };

    AjGateEntry exact = aj_gate_find(look_up, &key, AJ_TABLE_EXACT, port);

    if (exact.verdict != AJ_GATE_STAY || is_localhost)
        return exact.verdict;
    if (aj_gate_find(look_up, &key, AJ_TABLE_OVERRIDES, port).verdict != AJ_GATE_STAY)
        return AJ_GATE_DENY;

    AjGateEntry rule = aj_gate_find(look_up, &key, AJ_TABLE_RULES, port);
    AjGateEntry answer = aj_gate_find(look_up, &key, AJ_TABLE_ANSWERS, port);

    if (rule.verdict == AJ_GATE_ASK && answer.verdict != AJ_GATE_STAY && answer.rank >= rule.rank)
        rule = answer;

    key.table = AJ_TABLE_CLASSES;
    return rule.verdict != AJ_GATE_STAY && look_up(&key).class <= rule.class ? rule.verdict
                                                                             : AJ_GATE_DENY;
}
